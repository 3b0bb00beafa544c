"""Times decoders with seeded weights beside PyTorch on one NVIDIA card, and checks their tokens and logits.

    python bench/gpu/decode.py [--only NAME:STORAGE ...] [--no-peers] [--first-token]

This Python needs tickgraph, onnx and torch, built for CUDA. tickgraph's time for a token is that of a whole
generation, divided by its tokens.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from contestants import HERE, Contestant, Result, turns
from decoders.seeded import ARCHITECTURES, BLOCK_SIZE, STORAGES, prompt_of, source_of, weights_of
from decoders.tasks import COUNTS, LONG_PROMPT, STEPS
from decoders.torch_decoder import Decoder, Loader

CASES = [
    f"{name}:{storage}" for name in ("smollm2", "whisper_base", "t5_small") for storage in ("fp32", "fp16")
]
CASES += ["llama_1b:fp16", "llama_1b:int4"]
OUR_WAYS = ("tickgraph", "profiled", "one Loop")
# Logits have a deviation of 1. By the activations' type, this bounds their error, and how far a chosen
# token's may lie below the largest.
TOLERANCES = {np.float32: 1e-3, np.float16: 5e-2}


def python(module: str, *words: str | Path) -> list[str | Path]:
    return [sys.executable, "-m", f"decoders.{module}", *words]


def contestants_of(case: str, work: Path, has_peers: bool) -> list[Contestant]:
    name, storage = case.split(":")
    words = (work / case, name, storage)
    ours = Contestant(f"tickgraph-{case}", python("ours", *words), python("graphs", *words))
    tasks = [*map(str, COUNTS), "prompt"][: len(COUNTS) + (not ARCHITECTURES[name].source)]
    peers = [Contestant(f"torch-{case}-{task}", python("peer", name, storage, task)) for task in tasks]
    entered = [ours, *peers] if has_peers and not STORAGES[storage][1] else [ours]
    for contestant in entered:
        contestant.label = {"case": case}
    return entered


def add_errors(case: str, results: list[Result]) -> None:
    """The reference is PyTorch in float32, which reads the very tokens that were made."""
    name, storage = case.split(":")
    sizes = ARCHITECTURES[name]
    loader = Loader(weights_of(sizes, storage), storage, torch.float32)
    decoder = Decoder(sizes, loader, source_of(sizes, storage), max(*COUNTS, LONG_PROMPT))
    for result in results:
        output = torch.tensor(result.pop("output"), device="cuda")
        prompt = prompt_of(sizes, {"prompt": LONG_PROMPT, "steps": STEPS}.get(result["task"], 1))
        tokens = torch.from_numpy(prompt).cuda()
        if result["task"] != "steps":
            tokens = torch.cat([tokens, output[None, :-1]], 1)
        hidden = decoder(tokens, torch.arange(tokens.shape[1], device="cuda"))
        logits = decoder.logits(hidden[0, prompt.shape[1] - 1 :])
        if result["task"] == "steps":
            result["error"] = float((logits - output).abs().max())
        else:
            result["error"] = float((logits.amax(1) - logits.gather(1, output[:, None])[:, 0]).max())
        result["is_right"] = result["error"] <= TOLERANCES[STORAGES[storage][0]]


def bytes_per_token(name: str, storage: str, count: int) -> float:
    """The matrices, and the caches at their mean length."""
    sizes = ARCHITECTURES[name]
    dtype, bits = STORAGES[storage]
    element = np.dtype(dtype).itemsize
    read_once = ("cross.key", "cross.value")
    weights = sum(rows * columns for each, rows, columns in sizes.matrices() if not each.endswith(read_once))
    cached = 2 * sizes.layers * sizes.cache_heads * sizes.head_size * (count / 2 + sizes.source)
    return weights * (bits / 8 + element / BLOCK_SIZE if bits else element) + cached * element


def bytes_per_us() -> float:
    """The better of summing and of copying 2 GiB."""
    data, copy = torch.ones(2, 1 << 29, device="cuda")
    rates = []
    for call, passes in ((data.sum, 1), (lambda: copy.copy_(data), 2)) * 4:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(10):
            call()
        torch.cuda.synchronize()
        rates.append(10 * passes * data.nbytes / (1e6 * (time.perf_counter() - start)))
    return max(rates)


def report(case: str, results: list[Result], bandwidth: float) -> None:
    def shown(result: Result) -> str:
        return f"{result['us']:.0f} us, error {result['error']:.0e}{'' if result['is_right'] else ' WRONG'}"

    for own in (result for result in results if result["way"] == OUR_WAYS[0]):
        others = [result for result in results if result["task"] == own["task"] and result is not own]
        line = f"{case}, {own['task']}: {shown(own)}"
        if rivals := [result["us"] for result in others if result["way"] not in OUR_WAYS]:
            line += f", {min(rivals) / own['us']:.2f} x the best peer"
        if own["task"].endswith("tokens"):
            name, storage = case.split(":")
            floor = bytes_per_token(name, storage, int(own["task"].split()[0])) / bandwidth
            line += f", {floor / own['us']:.0%} of the bandwidth"
        print(line, *(f"    {result['way']}: {shown(result)}" for result in others), sep="\n", flush=True)


def report_first_token(case: str, work: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        command = python("ours", work / case, *case.split(":"), cache)
        # NVRTC keeps a cache of its own.
        environment = os.environ | {"CUDA_CACHE_DISABLE": "1"}
        cold, warm = (float(subprocess.check_output(command, cwd=HERE, env=environment)) for _ in range(2))
    print(
        f"{case}, first token: {cold:.1f} s with a cold kernel cache, {warm:.1f} s with a warm one",
        flush=True,
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", default=CASES, metavar="NAME:STORAGE", help=" ".join(CASES))
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--first-token", action="store_true", help="also time it, in new processes")
    parser.add_argument(
        "--patience", type=float, default=1800, metavar="SECONDS", help="for all to compile and warm up"
    )
    parser.add_argument(
        "--logs", type=Path, default=Path("build/gpu-bench"), help="for logs and results.json"
    )
    options = parser.parse_args()
    options.logs.mkdir(parents=True, exist_ok=True)
    torch.set_grad_enabled(False)

    with tempfile.TemporaryDirectory() as work:
        entered = [
            each for case in options.only for each in contestants_of(case, Path(work), not options.no_peers)
        ]
        with turns(entered, options.logs, options.patience) as results:
            bandwidth = bytes_per_us()
            print(f"{torch.cuda.get_device_name()} reads {bandwidth / 1e3:.0f} GB/s")
            for case in options.only:
                own = [result for result in results if result["case"] == case]
                add_errors(case, own)
                report(case, own, bandwidth)
        for case in options.only if options.first_token else ():
            report_first_token(case, Path(work))
    are_right = all(result["is_right"] for result in results if result["way"] in OUR_WAYS)
    return int(not are_right or any(contestant.has_failed for contestant in entered))


if __name__ == "__main__":
    sys.exit(main())
