"""The group `quantized`: time, error, first result and peak memory of models with narrow weights.

Each engine runs in a process of its own, and they are timed in turns. The peer is the quicker of the two
ONNX Runtimes at hand: the build's and the exporters'. llama.cpp joins once make.py has made `smollm2_gguf`.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from cpu import cases, report
from quantized import models
from quantized.models import EXPORTERS, Case, path_of
from quantized.processes import Workers
from workloads import Arrays

CASES = models.CASES
GGUF = cases.FETCHED / "smollm2_gguf" / "model.gguf"
GROUP = "quantized"
THREADS = (1, 2)
# Rounding errors are noise: two correct engines differ by about this much in theirs.
ERROR_RATIO = 1.25
# What is left when neither engine quantises, and they only sum in different orders.
LEAST_ERROR = 1e-4
HEADING = (
    f"{'':26}{'threads':>8}{'tickgraph':>11}{'peer':>10}{'ratio':>8}"
    f"{'error':>9}{'peer':>9}{'first':>10}{'peer':>10}{'MiB':>7}{'peer':>7}"
)


def mean_spectrum(sound: np.ndarray, size: int = 512) -> np.ndarray:
    frames = sound.ravel()[: sound.size // size * size].reshape(-1, size)
    return np.asarray(np.abs(np.fft.rfft(frames * np.hanning(size))).mean(axis=0))


def error_of(case: Case, output: np.ndarray, truth: np.ndarray) -> float:
    if case.is_sound:
        output, truth = mean_spectrum(output), mean_spectrum(truth)
    return float(np.linalg.norm(output - truth) / np.linalg.norm(truth))


def errors_for(case: Case, inputs: Arrays, threads: int, build: Path) -> list[float]:
    """Ours and the peer's, with nothing timed."""
    runs = (("onnxruntime", case.original), ("tickgraph", case.model), ("onnxruntime", case.model))
    with Workers("quantized.worker", inputs, threads, build) as workers:
        exact, *engines = (workers.start(sys.executable, engine, path_of(model)) for engine, model in runs)
        for worker in (exact, *engines):
            worker.finish()
    return [error_of(case, worker.output, exact.output) for worker in engines]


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
    with Workers("quantized.worker", case.inputs(), threads, build) as workers:
        exact = workers.start(sys.executable, "onnxruntime", original)
        exact.finish()
        ours = workers.start(sys.executable, "tickgraph", model)
        pythons = [python for python in (sys.executable, EXPORTERS) if Path(python).exists()]
        peers = [workers.start(python, "onnxruntime", model) for python in pythons]
        llamas = [workers.start(EXPORTERS, "llama.cpp", GGUF)] if case.has_llama and GGUF.exists() else []
        workers.time_in_turns([ours, *peers, *llamas], seconds)

    peer = min(peers, key=lambda worker: worker.seconds)
    errors = [[error_of(case, worker.output, exact.output) for worker in (ours, peer)]]
    errors += [errors_for(case, inputs(), threads, build) for inputs in case.further_inputs]
    error, peer_error = np.mean(errors, axis=0)
    first, peer_first = ours.first_seconds, min(worker.first_seconds for worker in peers)
    line = (
        f"{case.name:26}{threads:8}{report.duration(ours.seconds * 1e6):>11}"
        f"{report.duration(peer.seconds * 1e6):>10}{report.factor(peer.seconds / ours.seconds):>8}"
        f"{error:9.2g}{peer_error:9.2g}"
        f"{report.duration(first * 1e6):>10}{report.duration(peer_first * 1e6):>10}"
        f"{ours.peak_mib:7.0f}{min(worker.peak_mib for worker in peers):7.0f}"
    )
    if case.is_token and threads == 1:
        line += f"   {bandwidth_share(model, ours.seconds, build):.0%} of the bandwidth"
    line += "".join(f"   llama.cpp {report.factor(llama.seconds / ours.seconds)}" for llama in llamas)
    return line, bool(error <= max(ERROR_RATIO * peer_error, LEAST_ERROR))
