"""Times the CPU back end on a machine with many cores, with seeded weights.

    python bench/gpu/many_cores.py [NAME...] [--threads N,...] [--bf16-threads N,...]

This Python needs tickgraph, onnx, onnxruntime, torch and torchvision. The peer is ONNX Runtime in fp32, and
PyTorch with weights packed for oneDNN in bf16. All take turns in one process. The error is relative to
PyTorch's fp32 result, in the 2-norm.
"""

import argparse
import copy
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Literal

import networks
import numpy as np
import onnxruntime
import tickgraph
import torch
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from cpu.timing import median_times

NAMES = ("resnet50", "minilm", "vit_blocks", "one_token")
VIT_WIDTH, VIT_LAYERS, VIT_TOKENS = 768, 12, 197
# Errors beyond these are faults.
MOST_ERROR = {"fp32": 1e-4, "bf16": 3e-2}
BURSTS = 5
# Long enough for the last side's threads to stop spinning.
PAUSE_SECONDS = 0.05
STEP_ROWS = 12


class Blocks(nn.Module):
    """Layers of ViT-B's size. On one token they read their weights as a decoder's step does."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(networks.EncoderLayer(VIT_WIDTH) for _ in range(VIT_LAYERS))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x, None)
        return x


@cache
def seeded_blocks() -> nn.Module:
    torch.manual_seed(0)
    return Blocks().eval().requires_grad_(False)


def pack_for_onednn(layer: nn.Module, rows: int) -> None:
    """With the ops that `torch.compile` uses for frozen weights."""
    ops = torch.ops.mkldnn
    if isinstance(layer, nn.Linear):
        matrix = ops._reorder_linear_weight(layer.weight, rows)
        layer.forward = lambda x: ops._linear_pointwise(x, matrix, layer.bias, "none", [], "")
    if isinstance(layer, nn.Conv2d):
        window = (layer.padding, layer.stride, layer.dilation, layer.groups)
        kernel = ops._reorder_convolution_weight(layer.weight, *window)
        layer.forward = lambda x: ops._convolution_pointwise(x, kernel, layer.bias, *window, "none", [], "")


class Case:
    def __init__(self, name: str, folder: Path) -> None:
        if name in ("resnet50", "minilm"):
            self.network, self.inputs = networks.make(name), networks.inputs_of(name, 1)
        else:
            self.network = seeded_blocks()
            torch.manual_seed(1)
            self.inputs = (torch.randn(1, VIT_TOKENS if name == "vit_blocks" else 1, VIT_WIDTH),)
        self.arrays = {f"x{i}": tensor.numpy() for i, tensor in enumerate(self.inputs)}
        self.expected = self.network(*self.inputs).numpy()
        self.path = folder / f"{name}.onnx"
        if not self.path.exists():
            options = {"input_names": list(self.arrays), "opset_version": 17, "dynamo": False}
            torch.onnx.export(self.network, self.inputs, self.path, **options)
        self.model = tickgraph.Model(self.path)

    def error(self, session: tickgraph.Session) -> float:
        (result,) = session.run(self.arrays).values()
        return float(np.linalg.norm(result - self.expected) / np.linalg.norm(self.expected))

    def peer(self, threads: int, precision: str) -> Callable[[], object]:
        if precision == "fp32":
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            return partial(onnxruntime.InferenceSession(self.path, options).run, None, self.arrays)
        torch.set_num_threads(threads)
        return self.in_bf16

    @cached_property
    def in_bf16(self) -> Callable[[], object]:
        network = copy.deepcopy(self.network).bfloat16()
        for layer in network.modules():
            pack_for_onednn(layer, self.inputs[0].shape[1] if self.inputs[0].dim() < 4 else 1)
        inputs = [x.bfloat16() if x.is_floating_point() else x for x in self.inputs]
        return partial(network, *inputs)


def print_steps(profile: dict[str, Any]) -> None:
    """Steps with the same kernel and shapes share a row."""
    times: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for node in profile["nodes"]:
        if "kernel" in node:
            kind = f"{node['kernel']}: {node['shapes']}".replace("float32", "")
            times[kind] += node["median_ns"]
            counts[kind] += 1
    for kind, ns in times.most_common(STEP_ROWS):
        print(f"{ns / 1e6:14.3f} ms in {counts[kind]:2} of {kind[:80]}")
    print(f"{times.total() / 1e6:14.3f} ms in all {counts.total()} steps", flush=True)


def measure(case: Case, threads: int, arguments: argparse.Namespace) -> None:
    precisions: list[Literal["fp32", "bf16"]] = ["fp32"]
    if threads in arguments.bf16_threads:
        precisions.append("bf16")
    calls: dict[tuple[str, str], Callable[[], object]] = {}
    errors = {}
    for precision in precisions:
        session = tickgraph.Session(case.model, threads=threads, precision=precision)
        errors[precision] = case.error(session)
        if not errors[precision] <= MOST_ERROR[precision]:
            sys.exit(f"an error of {errors[precision]:.1e} is too much for {precision}")
        calls["ours", precision] = partial(session.run, case.arrays)
        calls["peer", precision] = case.peer(threads, precision)
    seconds = arguments.seconds * len(calls)
    medians = median_times(list(calls.values()), seconds, BURSTS, time.perf_counter, PAUSE_SECONDS)
    times = {side: us / 1e3 for side, us in zip(calls, medians, strict=True)}
    for precision in precisions:
        ours, peer = times["ours", precision], times["peer", precision]
        line = f"{threads:4} threads, {precision} {ours:8.2f} ms, the peer {peer:8.2f} ms, {peer / ours:.2f}x"
        if precision == "bf16":
            line += f", {times['ours', 'fp32'] / ours:.2f}x our fp32"
        print(f"{line}, error {errors[precision]:.1e}", flush=True)
    if threads in arguments.steps:
        session = tickgraph.Session(case.model, threads=threads, precision=precisions[-1], profile=True)
        for _ in range(BURSTS + 1):
            session.run(case.arrays)
        print_steps(json.loads(session.profile().report("json")))


def numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(NAMES)}")
    parser.add_argument("--threads", type=numbers, default="1,2,4,8,16", metavar="N,...")
    parser.add_argument(
        "--bf16-threads", type=numbers, default=[], metavar="N,...", help="those with bf16 too"
    )
    parser.add_argument(
        "--steps",
        type=numbers,
        default=[],
        metavar="N,...",
        help="print the costliest steps at these counts of threads",
    )
    parser.add_argument("--seconds", type=float, default=0.3, help="of timing for each side")
    parser.add_argument("--models", type=Path, help="a folder that keeps the exported models")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no network is called {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.models or Path(scratch)
        folder.mkdir(exist_ok=True)
        for name in arguments.names or NAMES:
            print(name)
            case = Case(name, folder)
            for threads in arguments.threads:
                measure(case, threads, arguments)


if __name__ == "__main__":
    main()
