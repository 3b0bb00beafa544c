"""The least time that one core needs for a model's products, convolutions and recurrent cells.

The work is counted from the shapes in ONNX Runtime's profile of an unoptimised run, so it includes each trip
of a loop, leaves out the branches not taken, and owes nothing to tickgraph.
"""

import json
import math
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime
from cpu.cases import Files, read_inputs

Shape = list[int]


@dataclass(frozen=True)
class Floor:
    microseconds: float
    # "arithmetic" or "bandwidth"
    bound: str


def executed_nodes(files: Files) -> list[dict[str, Any]]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.enable_profiling = True
    # Packed weights are left out of the profile.
    options.add_session_config_entry("session.disable_prepacking", "1")
    with tempfile.TemporaryDirectory() as folder:
        options.profile_file_prefix = f"{folder}/profile"
        session = onnxruntime.InferenceSession(files.model, options)
        session.run(None, read_inputs(files.data[0]))
        events = json.loads(Path(session.end_profiling()).read_text())
    return [event for event in events if "input_type_shape" in event.get("args", {})]


def work_of(op: str, inputs: list[Shape], outputs: list[Shape]) -> tuple[float, int]:
    """A node's multiply-adds, where four on bytes count as one, and the bytes of its weights."""
    sizes = [math.prod(shape) for shape in inputs]
    match op:
        case "MatMul":
            return math.prod(outputs[0]) * inputs[0][-1], 4 * max(sizes[:2])
        case "MatMulInteger":
            return math.prod(outputs[0]) * inputs[0][-1] / 4, sizes[1]
        case "Gemm":
            return outputs[0][0] * sizes[1], 4 * sizes[1]
        case "Conv":
            return math.prod(outputs[0]) * math.prod(inputs[1][1:]), 4 * sizes[1]
        case "ConvTranspose":
            return sizes[0] * math.prod(inputs[1][1:]), 4 * sizes[1]
        case "LSTM" | "GRU" | "RNN":
            return math.prod(inputs[0][:2]) * sum(sizes[1:3]), 4 * sum(sizes[1:3])
        case "Attention":
            return math.prod(inputs[0][:2]) * sizes[1], 4 * sizes[1]
    return 0, 0


def floor_of(files: Files, bench: Path) -> Floor | None:
    """None for a model that multiplies no matrices."""
    multiply_adds = 0.0
    bytes_read = 0
    weights: dict[str, int] = {}
    for event in executed_nodes(files):
        inputs, outputs = (
            [shape for tensor in event["args"][side] for shape in tensor.values()]
            for side in ("input_type_shape", "output_type_shape")
        )
        count, weights[event["name"]] = work_of(event["args"]["op_name"], inputs, outputs)
        multiply_adds += count
        bytes_read += weights[event["name"]]
    if multiply_adds == 0:
        return None
    peaks = json.loads(subprocess.check_output([bench, "peaks", str(max(4096, sum(weights.values())))]))
    seconds, bound = max(
        (multiply_adds / peaks["multiply_adds"], "arithmetic"), (bytes_read / peaks["bytes"], "bandwidth")
    )
    return Floor(seconds * 1e6, bound)
