"""Peak resident memory of a Python process that loads a model and runs it, beside ONNX Runtime's.

usage: PYTHONPATH=build/release/python ./dev exec python bench/memory/peak_memory.py FOLDER...

Each FOLDER holds model.onnx. Inputs come from its test_data_set_0; without one they are an image of 224 by
224, or 128 tokens. Every figure comes from a fresh process with one thread. ONNX Runtime's is the
lower of its default and of a session with no arena and no memory pattern.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

RUNS = 5
IMAGE, TOKENS = (1, 3, 224, 224), (1, 128)
Run = Callable[[dict[str, Any]], list[Any]]


def open_ours(model: str) -> Run:
    import tickgraph

    session = tickgraph.Session(model)
    return lambda inputs: list(session.run(inputs).values())


def open_peer(model: str, arena: bool) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = arena
    session = onnxruntime.InferenceSession(model, options)
    return lambda inputs: session.run(None, inputs)


def child(engine: str, model: str, scratch: str) -> None:
    inputs = dict(np.load(Path(scratch, "inputs.npz")))
    run = open_ours(model) if engine == "ours" else open_peer(model, engine == "arena")
    for _ in range(RUNS):
        outputs = run(inputs)
    print(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    np.savez(Path(scratch, f"{engine}.npz"), *outputs)


def peak_mib(engine: str, model: Path, scratch: Path) -> float:
    return int(subprocess.check_output([sys.executable, __file__, "--child", engine, model, scratch])) / 1024


def input_for(port: Any, file: Path) -> Any:
    import onnx

    if file.exists():
        return onnx.numpy_helper.to_array(onnx.load_tensor(file))
    return np.ones(IMAGE if len(port.shape) == len(IMAGE) else TOKENS, port.dtype)


def compare(folder: Path, scratch: Path) -> None:
    import tickgraph

    source, imported = folder / "model.onnx", scratch / "model.tg"
    session = tickgraph.Session(source)
    session.model.save(imported)
    ports = [port for port in session.inputs if not port.has_default]
    inputs = {
        port.name: input_for(port, folder / f"test_data_set_0/input_{i}.pb") for i, port in enumerate(ports)
    }
    np.savez(scratch / "inputs.npz", **inputs)
    session.run(inputs)
    plan = json.loads(session.inspect("json"))["plan"]

    peer = min(peak_mib(engine, source, scratch) for engine in ("arena", "plain"))
    row = f"{folder.name:24}{peer:14.1f}"
    for model in (source, imported):
        ours = peak_mib("ours", model, scratch)
        for name, expected in np.load(scratch / "plain.npz").items():
            np.testing.assert_allclose(np.load(scratch / "ours.npz")[name], expected, 1e-3, 1e-4)
        row += f"{ours:10.1f} ({ours / peer:.2f})"
    print(f"{row}{plan['arena_bytes'] / max(plan['lower_bound_bytes'], 1):15.3f}")


def main(folders: list[str]) -> None:
    print(f"{'MiB':24}{'ONNX Runtime':>14}{'from .onnx':>17}{'from .tg':>17}{'arena / bound':>15}")
    for folder in folders:
        with tempfile.TemporaryDirectory() as scratch:
            compare(Path(folder), Path(scratch))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
    else:
        main(sys.argv[1:])
