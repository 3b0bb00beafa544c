"""What a call from Python costs, beside ONNX Runtime's, and how soon an endless loop stops.

usage: PYTHONPATH=build/release/python ./dev exec python bench/embedding/latency.py [DEVICE]
"""

import contextlib
import statistics
import sys
import threading
import time
import timeit
from collections.abc import Callable

import numpy as np
import onnx.parser
import onnxruntime
import tickgraph

HEADER = '<ir_version: 10, opset_import: ["" : 21]>'
ADD = "add (float[4] a, float[4] b) => (float[4] sum) { sum = Add(a, b) }"
COUNTER = """
counter (int64 limit) => (int64 count) <int64 zero = {0}, int64 one = {1}> {
    count = Loop(limit, , zero) <body = body (int64 trip, bool go, int64 before) => (bool on, int64 after) {
        on = Identity(go)
        after = Add(before, one)
    }>
}"""
BURSTS, CALLS = 200, 200
STOPS, STOP_AFTER = 50, 0.02


def model_of(graph: str) -> bytes:
    return onnx.parser.parse_model(HEADER + graph).SerializeToString()


def time_calls(device: str) -> None:
    """The graph's own work is next to nothing, so the whole call counts as overhead."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ours, peer = (
        tickgraph.Session(model_of(ADD), device),
        onnxruntime.InferenceSession(model_of(ADD), options),
    )
    inputs = {"a": np.arange(4, dtype=np.float32), "b": np.ones(4, np.float32)}
    np.testing.assert_array_equal(ours.run(inputs)["sum"], peer.run(None, inputs)[0])
    calls = (lambda: ours.run(inputs), lambda: peer.run(None, inputs))
    bursts = [[timeit.timeit(call, number=CALLS) / CALLS * 1e6 for call in calls] for _ in range(BURSTS)]
    our_us, peer_us = np.median(bursts, axis=0)
    print(f"call: {our_us:.2f} µs, ONNX Runtime {peer_us:.2f} µs, {peer_us / our_us:.1f} times as fast")


def lateness_of_deadline(session: tickgraph.Session) -> float:
    start = time.perf_counter()
    with contextlib.suppress(tickgraph.DeadlineError):
        session.run({"limit": 2**62}, timeout=STOP_AFTER)
    return time.perf_counter() - start - STOP_AFTER


def lateness_of_cancel(session: tickgraph.Session) -> float:
    asked = []

    def cancel() -> None:
        asked.append(time.perf_counter())
        session.cancel()

    threading.Timer(STOP_AFTER, cancel).start()
    with contextlib.suppress(tickgraph.CancelledError):
        session.run({"limit": 2**62}, timeout=5)
    return time.perf_counter() - asked[0]


def time_stops(name: str, lateness: Callable[[tickgraph.Session], float], device: str) -> None:
    session = tickgraph.Session(model_of(COUNTER), device)
    np.testing.assert_equal(session.run({"limit": 3})["count"], 3)
    late_ms = [lateness(session) * 1e3 for _ in range(STOPS)]
    print(
        f"{name}: stops after a median of {statistics.median(late_ms):.2f} ms, at most {max(late_ms):.2f} ms"
    )


def main(device: str = "cpu") -> None:
    time_calls(device)
    time_stops("deadline", lateness_of_deadline, device)
    time_stops("cancel", lateness_of_cancel, device)


if __name__ == "__main__":
    main(*sys.argv[1:])
