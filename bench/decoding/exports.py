"""Exported decoders: what their step graphs take, and the same generation written as one ONNX Loop."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from decoding.names import is_cross, is_growing, present_of
from onnx import TensorProto, helper, numpy_helper

Arrays = dict[str, Any]
SOURCE_TOKENS = 64


@dataclass(frozen=True)
class Export:
    """A folder that Optimum or the ONNX Runtime GenAI builder wrote."""

    name: str
    folder: str
    step_file: str
    # The most positions that the model has.
    longest: int
    encoder_file: str | None = None
    # Whether ONNX Runtime can keep a past and its present in one buffer.
    shares_buffers: bool = False


EXPORTS = (
    Export("SmolLM2-135M", "smollm2", "model.onnx", 8192),
    Export("SmolLM2-135M, GQA", "smollm2_gqa", "model.onnx", 8192, shares_buffers=True),
    Export("whisper-tiny", "whisper_tiny", "decoder_model_merged.onnx", 448, "encoder_model.onnx"),
    Export("t5-small", "t5_small", "decoder_model_merged.onnx", 8192, "encoder_model.onnx"),
)


def first_inputs(export: Export, folder: Path, step: onnx.ModelProto) -> Arrays:
    """The first step's inputs but the prompt: empty caches, and the encoder's results on seeded data."""
    inputs: Arrays = {}
    for port in step.graph.input:
        if port.name.startswith("past_key_values"):
            _, heads, _, size = (dim.dim_value for dim in port.type.tensor_type.shape.dim)
            inputs[port.name] = np.zeros((1, heads, 0, size), np.float32)
    if export.encoder_file is None:
        return inputs

    import onnxruntime

    encoder = onnxruntime.InferenceSession(folder / export.encoder_file)
    random = np.random.default_rng(0)
    source = {
        "input_features": random.standard_normal((1, 80, 3000), np.float32),
        "input_ids": random.integers(2, 1000, (1, SOURCE_TOKENS)),
        "attention_mask": np.ones((1, SOURCE_TOKENS), np.int64),
    }
    given = {port.name: source[port.name] for port in encoder.get_inputs()}
    inputs["encoder_hidden_states"] = encoder.run(None, given)[0]
    if any(port.name == "encoder_attention_mask" for port in step.graph.input):
        inputs["encoder_attention_mask"] = source["attention_mask"]
    return inputs


def weight_bytes(step: onnx.ModelProto) -> int:
    """Of the matrices that a step with a cache multiplies by."""
    nodes = list(step.graph.node)
    stored = list(step.graph.initializer)
    for attribute in (each for node in nodes if node.op_type == "If" for each in node.attribute):
        if attribute.name == "then_branch":
            nodes += attribute.g.node
            stored += attribute.g.initializer
    used = {name for node in nodes if node.op_type in ("MatMul", "Transpose") for name in node.input}
    return sum(4 * int(np.prod(tensor.dims)) for tensor in stored if tensor.name in used)


def as_loop(step: onnx.ModelProto) -> onnx.ModelProto:
    """Greedy generation: it takes `count` and the first step's inputs, and gives `tokens`."""
    graph = step.graph
    ports = {port.name: port for port in graph.input}
    nodes = list(graph.node)

    def add(op: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, [f"loop/{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def constant(value: Any) -> str:
        return add("Constant", value=numpy_helper.from_array(np.array(value)))

    def last(name: str) -> str:
        return add("Slice", name, constant([-1]), constant([2**62]), constant([1]))

    def passing(name: str) -> onnx.GraphProto:
        result = helper.make_tensor_value_info(f"{name}/passed", TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node("Identity", [name], [result.name])], name, [], [result])

    token = add("ArgMax", last("logits"), axis=2, keepdims=0)
    following = {"input_ids": token}
    if "attention_mask" in ports:
        following["attention_mask"] = add("Concat", "attention_mask", constant([[1]]), axis=1)
    if "position_ids" in ports:
        following["position_ids"] = add("Add", last("position_ids"), constant(1))
    if "use_cache_branch" in ports:
        following["use_cache_branch"] = constant([True])
    for name in ports:
        if is_growing(name):
            following[name] = present_of(name)
        elif is_cross(name):
            branches = {"then_branch": passing(name), "else_branch": passing(present_of(name))}
            following[name] = add("If", "use_cache_branch", **branches)

    def untyped(name: str, like: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, ports[like].type.tensor_type.elem_type, None)

    trip = helper.make_tensor_value_info("loop/trip", TensorProto.INT64, [])
    goes_on = helper.make_tensor_value_info("loop/goes_on", TensorProto.BOOL, [])
    results = [
        helper.make_tensor_value_info(add("Identity", goes_on.name), TensorProto.BOOL, []),
        *(untyped(result, name) for name, result in following.items()),
        helper.make_tensor_value_info(add("Identity", token), TensorProto.INT64, None),
    ]
    body = helper.make_graph(nodes, "step", [trip, goes_on, *(ports[name] for name in following)], results)
    loop = helper.make_node(
        "Loop",
        ["count", "", *(f"first/{name}" for name in following)],
        [*(f"last/{name}" for name in following), "tokens"],
        body=body,
    )
    inputs = [
        helper.make_tensor_value_info("count", TensorProto.INT64, []),
        *(untyped(f"first/{name}", name) if name in following else port for name, port in ports.items()),
    ]
    outputs = [helper.make_tensor_value_info("tokens", TensorProto.INT64, None)]
    whole = helper.make_graph([loop], "generation", inputs, outputs, graph.initializer)
    return helper.make_model(whole, opset_imports=step.opset_import, ir_version=step.ir_version)


def appending_loop() -> onnx.ModelProto:
    return onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        appends (int64 trips, float[1, 16] row) => (float[n, 16] rows) {
            rows = Loop(trips, , row) <body = trip (int64 i, bool on, float[n, 16] past)
                                          => (bool still, float[m, 16] present) {
                still = Identity(on)
                number = Cast <to = 1> (i)
                next = Add(row, number)
                present = Concat <axis = 0> (past, next)
            }>
        }""")


def prepare(export: Export, folder: Path) -> None:
    """Adds `loop.onnx` and `first.npz` to the folder, unless they are there."""
    if (folder / "first.npz").exists():
        return
    step = onnx.load(folder / export.step_file)
    first: Arrays = first_inputs(export, folder, step) | {"weight_bytes": np.array(weight_bytes(step))}
    onnx.save(as_loop(step), folder / "loop.onnx", save_as_external_data=True, location="loop.weights")
    np.savez(folder / "first.npz", **first)
