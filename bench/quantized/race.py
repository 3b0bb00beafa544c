"""The group `quantized`: time, error, first result and peak memory of models with narrow weights.

Each engine runs in a process of its own, and they are timed in turns. The peer is the quicker of the two
ONNX Runtimes at hand: the build's and the exporters'. llama.cpp joins if the exporters' environment has
llama-cpp-python, and TICKGRAPH_BENCH_GGUF names SmolLM2-135M in Q4_0.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx
from cpu import cases, report
from quantized.models import CASES, EXPORTERS, Case, path_of

GROUP = "quantized"
BURSTS = 5
# Long enough for one engine's idle threads to stop spinning before the next one's turn.
SETTLE_SECONDS = 0.1
# Rounding errors are noise: two correct engines differ by about this much in theirs.
ERROR_RATIO = 1.25
# What is left when neither engine quantises, and they only sum in different orders.
LEAST_ERROR = 1e-4
HEADING = (
    f"{'':26}{'threads':>8}{'tickgraph':>11}{'peer':>10}{'ratio':>8}"
    f"{'error':>9}{'peer':>9}{'first':>10}{'peer':>10}{'MiB':>7}{'peer':>7}"
)


class Worker:
    def __init__(
        self, python: Path | str, engine: str, model: Path | str, threads: int, scratch: Path, build: Path
    ):
        result = scratch / "result.npy"
        script = Path(__file__).with_name("worker.py")
        self.process = subprocess.Popen(
            [python, "-B", script, engine, model, str(threads), scratch / "inputs.npz", result],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": str(build / "python")},
        )
        self.first_seconds = float(self.ask(None))
        self.output = np.load(result).astype(np.float32)
        self.times: list[float] = []

    def ask(self, question: str | None) -> str:
        assert self.process.stdin is not None and self.process.stdout is not None
        if question is not None:
            print(question, file=self.process.stdin, flush=True)
        if answer := str(self.process.stdout.readline()):
            return answer
        raise subprocess.CalledProcessError(self.process.wait(), self.process.args)

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


def mean_spectrum(sound: np.ndarray, size: int = 512) -> np.ndarray:
    frames = sound.ravel()[: sound.size // size * size].reshape(-1, size)
    return np.asarray(np.abs(np.fft.rfft(frames * np.hanning(size))).mean(axis=0))


def error_of(case: Case, output: np.ndarray, truth: np.ndarray) -> float:
    if case.is_sound:
        output, truth = mean_spectrum(output), mean_spectrum(truth)
    return float(np.linalg.norm(output - truth) / np.linalg.norm(truth))


def matmul_bytes(model: Path) -> int:
    """Of the stored operands of its matmuls, which a decoder reads once for each token."""
    graph = onnx.load(model, load_external_data=False).graph
    names = {name for node in graph.node if node.op_type.startswith("MatMul") for name in node.input}
    return sum(
        int(np.prod(tensor.dims)) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in graph.initializer
        if tensor.name in names
    )


def bandwidth_share(model: Path, seconds: float, build: Path) -> float:
    size = matmul_bytes(model)
    peaks = json.loads(subprocess.check_output([build / "bin" / "tickgraph_bench", "peaks", str(size)]))
    return float(size / seconds / peaks["bytes"])


def measure(case: Case, threads: int, seconds: float, build: Path) -> tuple[str, bool]:
    """The case's line, and whether its error is within the peer's."""
    model, original = path_of(case.model), path_of(case.original)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        np.savez(Path(folder, "inputs.npz"), allow_pickle=False, **case.inputs())

        def start(python: Path | str, engine: str, file: Path | str) -> Worker:
            worker = Worker(python, engine, file, threads, Path(folder), build)
            stack.enter_context(worker.process)
            return worker

        exact = start(sys.executable, "onnxruntime", original)
        exact.ask("")
        ours = start(sys.executable, "tickgraph", model)
        peers = [
            start(python, "onnxruntime", model)
            for python in (sys.executable, EXPORTERS)
            if Path(python).exists()
        ]
        gguf = os.environ.get("TICKGRAPH_BENCH_GGUF")
        llamas = [start(EXPORTERS, "llama.cpp", gguf)] if gguf and case.has_llama else []
        workers = [ours, *peers, *llamas]
        for _ in range(BURSTS):
            for worker in workers:
                time.sleep(SETTLE_SECONDS if threads > 1 else 0)
                worker.times += json.loads(worker.ask(str(seconds / BURSTS / len(workers))))
        peaks = [int(worker.ask("")) / 2**20 for worker in workers]

    peer = min(peers, key=lambda worker: worker.seconds)
    error, peer_error = (error_of(case, worker.output, exact.output) for worker in (ours, peer))
    first, peer_first = ours.first_seconds, min(worker.first_seconds for worker in peers)
    line = (
        f"{case.name:26}{threads:8}{report.duration(ours.seconds * 1e6):>11}"
        f"{report.duration(peer.seconds * 1e6):>10}{report.factor(peer.seconds / ours.seconds):>8}"
        f"{error:9.2g}{peer_error:9.2g}"
        f"{report.duration(first * 1e6):>10}{report.duration(peer_first * 1e6):>10}"
        f"{peaks[0]:7.0f}{min(peaks[1 : 1 + len(peers)]):7.0f}"
    )
    if case.is_token and threads == 1:
        line += f"   {bandwidth_share(model, ours.seconds, build):.0%} of the bandwidth"
    line += "".join(f"   llama.cpp {report.factor(llama.seconds / ours.seconds)}" for llama in llamas)
    return line, error <= max(ERROR_RATIO * peer_error, LEAST_ERROR)


def select(names: list[str]) -> list[Case]:
    return [case for case in CASES if not names or any(name == GROUP or name in case.name for name in names)]


def listing(chosen: list[Case]) -> Iterator[str]:
    return (f"{GROUP:14}{case.name}" for case in chosen)


def run(chosen: list[Case], threads: list[int] | None, seconds: float, build: Path) -> bool:
    """Prints a line for each case, and gives whether all passed."""
    passed = True
    if chosen:
        print(HEADING)
    for case in chosen:
        for count in threads or (1, 2):
            try:
                line, is_close = measure(case, count, seconds, build)
                print(
                    line if is_close else f"{line}   FAILED: the error is larger than the peer's", flush=True
                )
                passed &= is_close
            except cases.MissingModelError as missing:
                print(f"{case.name}: skipped, until you run {missing}", file=sys.stderr)
            except subprocess.CalledProcessError:
                print(f"{case.name}: FAILED", file=sys.stderr)
                passed = False
    return passed
