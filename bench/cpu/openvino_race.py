"""Times tickgraph beside OpenVINO, both from Python. It takes and prints what race.h describes."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import openvino
import tickgraph
from cpu.cases import read_inputs
from cpu.timing import median_times
from onnx import numpy_helper

BURSTS = 9
SETTLE_SECONDS = 0.08


def is_close(ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> bool:
    rtol = tolerance if ours.dtype.kind == "f" else 0
    return np.allclose(ours, theirs, rtol, 1e-6 + rtol * np.abs(theirs).max(initial=0) / 10)


def is_as_accurate(ours: np.ndarray, theirs: np.ndarray, unquantised: Path, tolerance: float) -> bool:
    exact = numpy_helper.to_array(onnx.load_tensor(unquantised))
    return bool(np.linalg.norm(ours - exact) <= (1 + tolerance) * np.linalg.norm(theirs - exact))


def main() -> None:
    mode, clock, threads, seconds, tolerance, model, peer_model, folder = sys.argv[1:]
    inputs = read_inputs(Path(folder))
    session = tickgraph.Session(model, threads=int(threads))
    # Left alone, it would compute in bf16 on processors that have it.
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    try:
        request = openvino.Core().compile_model(peer_model, "CPU", settings).create_infer_request()
        theirs = request.infer(inputs)
    except RuntimeError:
        sys.exit("OpenVINO cannot run this model")
    pairs = zip(session.run(inputs).items(), theirs.values(), strict=True)
    for i, ((name, ours), expected) in enumerate(pairs):
        if ours.shape != expected.shape or not (
            is_as_accurate(ours, expected, Path(folder) / f"output_{i}.pb", float(tolerance))
            if mode == "quantised"
            else is_close(ours, expected, float(tolerance))
        ):
            sys.exit(f"OpenVINO gives another value for {name!r}")
    times = median_times(
        [lambda: session.run(inputs), lambda: request.infer(inputs, share_inputs=True, share_outputs=True)],
        float(seconds),
        BURSTS,
        time.thread_time if clock == "thread" else time.perf_counter,
        SETTLE_SECONDS if int(threads) > 1 else 0,
    )
    print(json.dumps(times))


if __name__ == "__main__":
    main()
