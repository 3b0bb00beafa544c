"""Times the CPU back end on a machine with many cores, from a bundle, with seeded weights.

    python3 bundle/bench/gpu/many_cores.py bundle [NAME...] [--threads N,...] [--precision fp32,bf16]

The peer is ONNX Runtime in fp32, and PyTorch with weights packed for oneDNN in bf16. The error is relative to
PyTorch's fp32 result, in the 2-norm.
"""

import argparse
import copy
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import networks
import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

NAMES = ("resnet50", "minilm", "vit_blocks", "one_token")
VIT_WIDTH, VIT_LAYERS, VIT_TOKENS = 768, 12, 197
# Errors beyond these are faults.
MOST_ERROR = {"fp32": 1e-4, "bf16": 3e-2}
FEWEST_RUNS = 3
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
        self.model, self.data = folder / f"{name}.onnx", folder / f"{name}.npz"
        if not self.model.exists():
            options = {"input_names": list(self.arrays), "opset_version": 17, "dynamo": False}
            torch.onnx.export(self.network, self.inputs, self.model, **options)
        np.savez(self.data, **self.arrays)

    def command(self, cli: Path, verb: str, threads: int, precision: str) -> list[Path | str]:
        return [cli, verb, self.model, "-i", self.data, "--threads", str(threads), "--precision", precision]

    def error(self, cli: Path, threads: int, precision: str) -> float:
        result = self.data.with_suffix(".npy")
        command = [*self.command(cli, "run", threads, precision), "-o", result]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return float(np.linalg.norm(np.load(result) - self.expected) / np.linalg.norm(self.expected))

    def peer(self, threads: int, precision: str) -> Callable[[], object]:
        if precision == "fp32":
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            return partial(onnxruntime.InferenceSession(self.model, options).run, None, self.arrays)
        torch.set_num_threads(threads)
        return self.in_bf16

    @cached_property
    def in_bf16(self) -> Callable[[], object]:
        network = copy.deepcopy(self.network).bfloat16()
        for layer in network.modules():
            pack_for_onednn(layer, self.inputs[0].shape[1] if self.inputs[0].dim() < 4 else 1)
        inputs = [x.bfloat16() if x.is_floating_point() else x for x in self.inputs]
        return partial(network, *inputs)


def times_ms(call: Callable[[], object], seconds: float, fewest: int) -> list[float]:
    call()
    times: list[float] = []
    while len(times) < fewest or sum(times) < seconds * 1e3:
        start = time.perf_counter()
        call()
        times.append((time.perf_counter() - start) * 1e3)
    return times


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


def measure(name: str, folder: Path, arguments: argparse.Namespace) -> None:
    case = Case(name, folder)
    cli = arguments.bundle / "bin" / "tickgraph"
    in_fp32: dict[int, float] = {}
    for precision in arguments.precision:
        counts = (precision == "bf16" and arguments.bf16_threads) or arguments.threads
        error = case.error(cli, max(counts), precision)
        print(f"{name} in {precision}: error {error:.1e}", flush=True)
        if not error <= MOST_ERROR[precision]:
            sys.exit("that is too much")
        for threads in counts:
            fewest = max(FEWEST_RUNS, arguments.runs * threads)
            peers = times_ms(case.peer(threads, precision), arguments.seconds, fewest)
            options = ["--json", "--warmup", "2", "--runs", str(len(peers))]
            report = subprocess.check_output([*case.command(cli, "bench", threads, precision), *options])
            ms, peer = json.loads(report)["median_us"] / 1e3, statistics.median(peers)
            line = f"{threads:4} threads {ms:8.2f} ms, the peer {peer:8.2f} ms, {peer / ms:.2f}x"
            if precision == "fp32":
                in_fp32[threads] = ms
            elif threads in in_fp32:
                line += f", and {in_fp32[threads] / ms:.2f}x our fp32"
            print(line, flush=True)
            if threads in arguments.steps:
                command = [*case.command(cli, "profile", threads, precision), *options, "--no-roofline"]
                print_steps(json.loads(subprocess.check_output(command)))


def numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(NAMES)}")
    parser.add_argument("--threads", type=numbers, default="1,2,4,8,16", metavar="N,...")
    parser.add_argument("--bf16-threads", type=numbers, metavar="N,...", help="default: those of --threads")
    parser.add_argument("--precision", type=lambda text: text.split(","), default="fp32", metavar="fp32,bf16")
    parser.add_argument(
        "--steps",
        type=numbers,
        default=[],
        metavar="N,...",
        help="print the costliest steps at these counts of threads",
    )
    parser.add_argument("--seconds", type=float, default=0.3, help="for the peer's runs; ours are as many")
    parser.add_argument("--runs", type=int, default=1, help="the fewest for each thread")
    parser.add_argument("--models", type=Path, help="a folder that keeps the exported models")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no network is called {', '.join(unknown)}")
    if unknown := set(arguments.precision) - set(MOST_ERROR):
        parser.error(f"no precision is called {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.models or Path(scratch)
        folder.mkdir(exist_ok=True)
        for name in arguments.names or NAMES:
            measure(name, folder, arguments)


if __name__ == "__main__":
    main()
