"""Writes SameDiff files of generation C, slot by slot, without the schema that the reader uses."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import tickgraph

TYPES = {"bool": 1, "float16": 3, "float32": 5, "float64": 6, "int8": 7, "int32": 9, "int64": 10, "uint8": 11}
CONSTANT, PLACEHOLDER = 1, 3
FLOAT, SAME, BOOL, STRICT, ANY = range(5)
REDUCE_FLOAT, REDUCE_SAME, REDUCE_LONG, REDUCE_BOOL, INDEX_REDUCE = range(5, 10)
SCALAR, SCALAR_BOOL, BROADCAST, BROADCAST_BOOL, PAIRWISE, PAIRWISE_BOOL, REDUCE_3, STATISTICS = range(10, 18)
RANDOM, CUSTOM, LOGIC = 20, 21, 119

# A table by slot. A NumPy scalar is a number, an array a vector of those, a list one of tables or strings.
Table = dict[int, Any]


def encode(builder: flatbuffers.Builder, part: Any) -> Any:
    if isinstance(part, str):
        return builder.CreateString(part)
    if isinstance(part, np.ndarray):
        return builder.CreateNumpyVector(part)
    if isinstance(part, list):
        items = [encode(builder, item) for item in part]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    offsets = {slot: encode(builder, item) for slot, item in part.items() if not isinstance(item, np.generic)}
    builder.StartObject(max(part) + 1)
    for slot, item in part.items():
        if slot in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        else:
            getattr(builder, f"Prepend{item.dtype.name.capitalize()}Slot")(slot, item.item(), 0)
    return builder.EndObject()


def flat_array(array: np.ndarray, byte_order: str = ">") -> Table:
    fortran = np.isfortran(array)
    array = array.copy("F" if fortran else "C")
    strides = [stride // array.itemsize for stride in array.strides]
    layout = [array.ndim, *array.shape, *strides, 0, 1, ord("f" if fortran else "c")]
    payload = array.astype(array.dtype.newbyteorder(byte_order)).tobytes("A")
    return {
        0: np.array(layout, np.int64),
        1: np.frombuffer(payload, np.uint8),
        2: np.int8(TYPES[array.dtype.name]),
        3: np.int8(byte_order == ">"),
    }


@dataclass(frozen=True)
class Value:
    id: int
    index: int = 0

    def __getitem__(self, index: int) -> "Value":
        return Value(self.id, index)

    def pair(self) -> Table:
        return {0: np.int32(self.id), 1: np.int32(self.index)}


class FlatGraph:
    def __init__(self) -> None:
        self.variables: list[Table] = []
        self.nodes: dict[int, Table] = {}
        self.last_id = 0

    def new_value(self) -> Value:
        self.last_id += 1
        return Value(self.last_id)

    def variable(self, name: str, dtype: Any, kind: int, more: Table) -> Value:
        value = self.new_value()
        element = np.int8(TYPES[np.dtype(dtype).name])
        self.variables.append({0: value.pair(), 1: name, 2: element, 6: np.int8(kind), **more})
        return value

    def constant(self, content: Any, name: str = "", byte_order: str = ">", after: str = "") -> Value:
        array = np.asarray(content)
        more = {4: flat_array(array, byte_order), 7: [after] if after else []}
        return self.variable(name or f"constant{self.last_id}", array.dtype, CONSTANT, more)

    def placeholder(self, name: str, dtype: Any, shape: tuple[int, ...] = ()) -> Value:
        return self.variable(name, dtype, PLACEHOLDER, {3: np.array(shape, np.int64)})

    def node(self, op: str, *inputs: Any, family: int = CUSTOM, name: str = "", **arguments: Any) -> Value:
        """Inputs that are no Value become constants. The arguments are those that are read below."""
        pairs = [(given if isinstance(given, Value) else self.constant(given)).pair() for given in inputs]
        value = self.new_value()
        name = name or f"{op}{value.id}"
        self.nodes[value.id] = {
            0: np.int32(value.id),
            1: name,
            2: np.int8(family),
            3: np.int64(-1),
            6: pairs,
            8: np.array(arguments.pop("reals", []), np.float64),
            9: np.array(arguments.pop("integers", []), np.int64),
            10: np.array(arguments.pop("flags", []), np.uint8),
            11: np.array(arguments.pop("axes", []), np.int32),
            15: [name, *(f"{name}:{index}" for index in range(1, arguments.pop("outputs", 1)))],
            16: op,
            19: arguments.pop("after", []),
        }
        if "scalar" in arguments:
            self.nodes[value.id][18] = flat_array(np.asarray(arguments.pop("scalar")))
        assert not arguments
        return value

    def logic(self, op: str, *inputs: Any, **arguments: Any) -> Value:
        return self.node(op, *inputs, family=LOGIC, **arguments)

    def to_bytes(self) -> bytes:
        builder = flatbuffers.Builder()
        # Real files list their nodes in any order.
        builder.Finish(encode(builder, {1: self.variables, 2: list(reversed(self.nodes.values()))}))
        return bytes(builder.Output())

    def session(self, optimize: bool = True) -> tickgraph.Session:
        """The file is also kept in the folder TICKGRAPH_TEST_KEEP, if that is set."""
        content = self.to_bytes()
        if folder := os.environ.get("TICKGRAPH_TEST_KEEP"):
            Path(folder, f"{hash(content):x}.fb").write_bytes(content)
        return tickgraph.Session(content, os.environ.get("TICKGRAPH_TEST_DEVICE", "cpu"), optimize=optimize)


def evaluate(op: str, *inputs: Any, **arguments: Any) -> list[np.ndarray]:
    """The outputs of one node. Its first input comes in a run, so that the op is not folded away."""
    graph = FlatGraph()
    given = {"x": np.asarray(inputs[0])} if inputs else {}
    first = [graph.constant(inputs[0], "x")] if inputs else []
    graph.node(op, *first, *inputs[1:], **arguments)
    return list(graph.session().run(given).values())


def check(expected: Any, op: str, *inputs: Any, **arguments: Any) -> None:
    """`expected` is a tuple if there are several outputs."""
    outputs = expected if isinstance(expected, tuple) else (expected,)
    for actual, wanted in zip(evaluate(op, *inputs, outputs=len(outputs), **arguments), outputs, strict=True):
        assert actual.shape == np.shape(wanted), op
        assert (actual.dtype == bool) == (np.asarray(wanted).dtype == bool), op
        np.testing.assert_allclose(actual.astype(float), np.asarray(wanted, float), 1e-4, 1e-5, err_msg=op)
