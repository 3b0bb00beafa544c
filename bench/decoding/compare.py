"""Times generation on exported decoders beside ONNX Runtime, and checks the tokens.

    ./dev bench decoding [--models NAME...] [--tokens N...] [--threads N] [--device DEVICE]

Every figure comes from a fresh process: from its first generation after loading, which includes compiling and
packing weights, and from a second one whose lengths are all new. ONNX Runtime's is the better of passing the
cache back and, for GroupQueryAttention, one shared buffer.

A short untimed run of the same way comes just before each process, because a load's time depends on what ran
last. On a GPU, that run also fills the cache of compiled kernels.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from decoding import exports
from decoding.exports import Export
from decoding.names import is_growing

WAYS = ("by hand", "feed_back", "loop")
PROMPT_TOKENS = 8
LONG_PROMPT_TOKENS = 1000
Result = dict[str, Any]


def read_bandwidth(build: Path) -> float:
    """Bytes a second at which one core reads memory that no cache holds."""
    peaks = json.loads(subprocess.check_output([build / "bin/tickgraph_bench", "peaks", str(1 << 29)]))
    return float(peaks["bytes"])


class Comparison:
    def __init__(self, build: Path, models: Path, options: argparse.Namespace) -> None:
        self.build, self.models, self.options = build, models, options
        self.bandwidth = read_bandwidth(build)
        self.all_match = True

    def run_driver(self, way: str, export: Export, prompt: int, tokens: int) -> Result:
        script = Path(__file__).with_name("drivers.py")
        settings = [prompt, tokens, self.options.threads, self.options.device]
        command = [sys.executable, script, way, self.models / export.folder, export.step_file, *settings]
        environment = os.environ | {"PYTHONPATH": f"{self.build / 'python'}:{script.parents[1]}"}
        result: Result = json.loads(subprocess.check_output(list(map(str, command)), env=environment))
        return result

    def measure(self, way: str, export: Export, prompt: int, tokens: int) -> Result:
        self.run_driver(way, export, PROMPT_TOKENS, 2)
        return self.run_driver(way, export, prompt, tokens)

    def measure_peer(self, export: Export, prompt: int, tokens: int) -> Result:
        ways = ("ort by hand", "ort shared") if export.shares_buffers else ("ort by hand",)
        results = [self.measure(way, export, prompt, tokens) for way in ways]
        fastest = min(results, key=lambda result: result["runs"][1]["seconds"])
        return fastest | {"peak_mib": min(result["peak_mib"] for result in results)}

    def report(
        self, label: str, way: str, ours: Result, peer: Result, tokens: int, bytes_read: float
    ) -> None:
        (first, second), (peer_first, peer_second) = ours["runs"], peer["runs"]
        matches = (first["tokens"], second["tokens"]) == (peer_first["tokens"], peer_second["tokens"])
        self.all_match &= matches
        cells = [
            f"{label:32}{way:10}",
            f"{1e3 * second['seconds'] / tokens:9.2f}{1e3 * peer_second['seconds'] / tokens:9.2f}",
            f"{peer_second['seconds'] / second['seconds']:7.2f}",
            f"{(peer['load_s'] + peer_first['seconds']) / (ours['load_s'] + first['seconds']):7.2f}",
            f"{bytes_read / second['seconds'] / self.bandwidth:7.0%}" if bytes_read else " " * 7,
            f"{ours['peak_mib']:7.0f}{peer['peak_mib']:7.0f}",
            f"{first['late_compilations']:6}{first['plans']:6}",
            "" if matches else "  OTHER TOKENS",
        ]
        print("".join(cells), flush=True)

    def compare(self, export: Export) -> None:
        first = np.load(self.models / export.folder / "first.npz")
        position_bytes = sum(
            4 * first[name].shape[1] * first[name].shape[3] for name in first if is_growing(name)
        )
        for tokens in dict.fromkeys(
            min(count, export.longest - 2 * PROMPT_TOKENS) for count in self.options.tokens
        ):
            peer = self.measure_peer(export, PROMPT_TOKENS, tokens)
            bytes_read = tokens * (
                float(first["weight_bytes"]) + position_bytes * (PROMPT_TOKENS + tokens / 2)
            )
            for way in WAYS:
                ours = self.measure(way, export, PROMPT_TOKENS, tokens)
                self.report(f"{export.name}, {tokens} tokens", way, ours, peer, tokens, bytes_read)
        if export.encoder_file is None:
            peer = self.measure_peer(export, LONG_PROMPT_TOKENS, 1)
            ours = self.measure(WAYS[0], export, LONG_PROMPT_TOKENS, 1)
            self.report(f"{export.name}, prompt", WAYS[0], ours, peer, 1, 0)


def time_appends(build: Path, device: str) -> None:
    sys.path.insert(0, str(build / "python"))
    import onnxruntime
    import tickgraph

    model = exports.appending_loop().SerializeToString()
    ours, peer = tickgraph.Session(model, device=device), onnxruntime.InferenceSession(model)
    for trips in (1_000, 10_000, 100_000):
        inputs = {"trips": np.array(trips), "row": np.arange(16, dtype=np.float32)[None]}
        ours.run(inputs | {"trips": np.array(5)})
        start = time.perf_counter()
        rows = ours.run(inputs)["rows"]
        middle = time.perf_counter()
        expected = peer.run(None, inputs)[0]
        end = time.perf_counter()
        np.testing.assert_array_equal(rows, expected)
        print(f"{trips:7} appends: {1e3 * (middle - start):8.1f} ms, ORT {1e3 * (end - middle):8.1f} ms")


def main(build: Path, models: Path, arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "./dev bench decoding", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--models", nargs="*", choices=[export.folder for export in exports.EXPORTS])
    parser.add_argument("--tokens", nargs="*", type=int, default=[64, 512, 2048])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)

    comparison = Comparison(build, models, options)
    print(f"One core reads {comparison.bandwidth / 1e9:.1f} GB/s. Ratios above 1 favour tickgraph.")
    print(f"{'':42}       ms   ORT ms  ratio  fresh   GB/s    MiB    ORT  late plans")
    for export in exports.EXPORTS:
        if options.models is not None and export.folder not in options.models:
            continue
        if not (models / export.folder / export.step_file).exists():
            fetch = f"./dev exec python tools/fetch_models.py {export.folder}"
            print(f"{export.name}: skipped, until you run {fetch}")
            continue
        exports.prepare(export, models / export.folder)
        comparison.compare(export)
    time_appends(build, options.device)
    return int(not comparison.all_match)
