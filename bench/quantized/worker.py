"""One engine with one model, in a process of its own, so that its memory can be told apart.

    worker.py ENGINE MODEL THREADS INPUTS.npz RESULT.npy

It saves its first output and prints the seconds from the file to that result. Then it answers each line of
seconds with the times of the runs that filled them, and an empty line with its peak resident bytes.
"""

import json
import re
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[], Any]
Open = Callable[[str, int, dict[str, Any]], Run]


def import_tickgraph() -> Open:
    import tickgraph

    def open_model(model: str, threads: int, inputs: dict[str, Any]) -> Run:
        session = tickgraph.Session(model, threads=threads)
        typed = {
            port.name: inputs[port.name].astype(port.dtype) for port in session.inputs if port.name in inputs
        }
        return lambda: next(iter(session.run(typed).values()))

    return open_model


def import_onnxruntime() -> Open:
    import onnxruntime

    def open_model(model: str, threads: int, inputs: dict[str, Any]) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(model, options)
        halves = {port.name for port in session.get_inputs() if port.type == "tensor(float16)"}
        typed = {
            name: array.astype(np.float16) if name in halves else array for name, array in inputs.items()
        }
        return lambda: session.run(None, typed)[0]

    return open_model


def import_llama_cpp() -> Open:
    import llama_cpp

    def open_model(model: str, threads: int, inputs: dict[str, Any]) -> Run:
        ids = inputs["input_ids"][0].tolist()
        past = inputs["attention_mask"].shape[1] - len(ids)
        # The ONNX models give logits for every position, so this must too.
        llama = llama_cpp.Llama(
            model, n_ctx=1024, n_threads=threads, n_threads_batch=threads, logits_all=True, verbose=False
        )
        llama.eval([1] * past)

        def run() -> Any:
            llama.n_tokens = past
            llama.eval(ids)
            return llama.scores[past : past + len(ids)]

        return run

    return open_model


ENGINES = {"tickgraph": import_tickgraph, "onnxruntime": import_onnxruntime, "llama.cpp": import_llama_cpp}


def serve(
    engines: Mapping[str, Callable[[], Open]], engine: str, model: str, threads: str, inputs: str, result: str
) -> None:
    open_model, arrays = engines[engine](), dict(np.load(inputs))
    start = time.perf_counter()
    run = open_model(model, int(threads), arrays)
    output = run()
    first = time.perf_counter() - start
    np.save(result, output)
    del output
    print(first, flush=True)
    while line := sys.stdin.readline().strip():
        times: list[float] = []
        while not times or sum(times) < float(line):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        print(json.dumps(times), flush=True)
    print(1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]), flush=True)


if __name__ == "__main__":
    serve(ENGINES, *sys.argv[1:])
