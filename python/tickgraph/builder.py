"""Building models in code."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _tickgraph
from ._arguments import as_array, instance, integer
from .errors import InvalidArgumentError
from .model import CustomOp, Model

_NO_EDGE = -1


def _operator(op: str, swapped: bool = False) -> Callable[["Edge", "Operand"], "Edge"]:
    def apply(self: "Edge", other: "Operand") -> "Edge":
        if not isinstance(other, Edge):
            other = self.builder.constant(other, like=self)
        return self.builder.add(op, [other, self] if swapped else [self, other])

    return apply


@dataclass(frozen=True, eq=False)
class Edge:
    """A value in a Builder's graph. Operators broadcast as NumPy's do, and give a number the edge's type.

    As in ONNX, `/` truncates integers.
    """

    builder: "Builder"
    id: int

    __array_ufunc__ = None
    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __mod__, __rmod__ = _operator("Mod"), _operator("Mod", True)
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", True)
    __and__, __or__ = _operator("And"), _operator("Or")
    __lt__, __gt__ = _operator("Less"), _operator("Less", True)
    __le__, __ge__ = _operator("LessEqual"), _operator("LessEqual", True)
    equal = _operator("Equal")

    def __neg__(self) -> "Edge":
        return self.builder.add("Neg", [self])

    def __invert__(self) -> "Edge":
        return self.builder.add("Not", [self])

    def __bool__(self) -> bool:
        raise InvalidArgumentError("an edge has no value until the model runs: use Builder.if_else")


# What is no Edge becomes a constant.
Operand = Edge | ArrayLike


@dataclass(frozen=True)
class Trip:
    """What one trip of a loop gives.

    `carried` is for the next trip. A false `condition` ends the loop. Each of `stacked` becomes an output
    with a first axis that has an entry for each trip.
    """

    carried: Sequence[Operand] = ()
    condition: Operand | None = None
    stacked: Sequence[Operand] = ()


class Builder:
    """Builds a model in code. Each op, branch, loop and call is one node, with its own node state.

    A node's name also names its first output. Where an edge is wanted, an array, a list or a number becomes a
    constant: Python's integers are int64 and its floats float32.
    """

    def __init__(self, name: str = "") -> None:
        self._native = _tickgraph.Builder(name)
        self._custom_ops: list[CustomOp] = []

    def input(
        self,
        name: str,
        dtype: DTypeLike,
        shape: Sequence[int | str | None] | None = None,
        default: ArrayLike | None = None,
    ) -> Edge:
        """A dynamic size is None or a label. Without `shape`, even the rank is left open."""
        axes = [] if shape is None else list(instance("shape", shape, Iterable))  # type: ignore[type-abstract]
        sizes = [
            -1 if size is None or isinstance(size, str) else integer("a size", size, -1) for size in axes
        ]
        labels = [size if isinstance(size, str) else "" for size in axes]
        stored = None if default is None else as_array(default, np.dtype(dtype))
        return Edge(self, self._native.input(name, dtype, None if shape is None else sizes, labels, stored))

    def output(self, name: str, value: Operand) -> None:
        self._native.output(name, self._id(value))

    def constant(self, value: ArrayLike, like: Edge | None = None) -> Edge:
        """A copy of `value`, converted to the type of `like` if that is given."""
        array = np.asarray(value)
        if array.dtype == np.float64 and like is None and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32 if array.size else np.int64)
        return Edge(self, self._native.constant(array, self._id(like)))

    def add(
        self,
        op: str | CustomOp,
        inputs: Sequence[Operand | None],
        attributes: Mapping[str, Any] | None = None,
        name: str = "",
    ) -> Edge:
        """A core op such as "MatMul", or an element-wise function such as "Tanh". None omits an input."""
        return self.add_many(op, inputs, 1, attributes, name)[0]

    def add_many(
        self,
        op: str | CustomOp,
        inputs: Sequence[Operand | None],
        output_count: int,
        attributes: Mapping[str, Any] | None = None,
        name: str = "",
    ) -> list[Edge]:
        if isinstance(op, CustomOp):
            self._custom_ops.append(op)
        count = integer("output_count", output_count, 1, 31)
        return self._edges(self._native.add(op, self._ids(inputs), count, dict(attributes or {}), name))

    def branch(
        self, selector: Operand, arms: Sequence[Callable[[], Sequence[Operand]]], name: str = ""
    ) -> list[Edge]:
        """Runs the arm that `selector` numbers, where false is 0 and true is 1, and gives its results."""
        return self._edges(
            self._native.branch(self._id(selector), len(arms), lambda arm: self._ids(arms[arm]()), name)
        )

    def if_else(
        self,
        condition: Operand,
        then: Callable[[], Sequence[Operand]],
        otherwise: Callable[[], Sequence[Operand]],
        name: str = "",
    ) -> list[Edge]:
        return self.branch(condition, [otherwise, then], name)

    def loop(
        self,
        limit: Operand | None,
        condition: Operand | None,
        carried: Sequence[Operand],
        body: Callable[[Edge, list[Edge]], Trip],
        name: str = "",
    ) -> list[Edge]:
        """Repeats `body(trip, carried)` while the trip is below `limit` and the latest condition is true.

        Either may be None. It gives the carried values, then the stacked ones.
        """

        def fill(parameters: list[int]) -> list[int]:
            number, *values = self._edges(parameters)
            trip = instance("the result of a loop's body", body(number, values), Trip)
            results = self._ids(trip.carried)
            if len(results) != len(values):
                raise InvalidArgumentError("a loop's body must give as many carried values as it takes")
            return [self._id(trip.condition), *results, *self._ids(trip.stacked)]

        return self._edges(self._native.loop(self._ids([limit, condition]) + self._ids(carried), fill, name))

    def call(self, model: Model, inputs: Mapping[str, Operand], name: str = "") -> dict[str, Edge]:
        """Runs `model` on these inputs, and gives its outputs by name.

        Its nodes become children of the new one, with their names and with states of their own for each call.
        All calls share its weights.
        """
        types = {port.name: port.dtype for port in instance("model", model, Model).inputs}
        arguments = {
            port: self._id(value if isinstance(value, Edge) else as_array(value, types.get(port)))
            for port, value in inputs.items()
        }
        outputs = self._native.call(model, arguments, name)
        self._custom_ops += model._custom_ops
        return {port.name: Edge(self, outputs[port.name]) for port in model.outputs}

    def finish(self) -> Model:
        """Verifies the graph so far and makes a model of it. Types and shapes are checked when it runs."""
        return Model._of_builder(self._native, list(dict.fromkeys(self._custom_ops)))

    def _id(self, value: Operand | None) -> int:
        if value is None:
            return _NO_EDGE
        edge = value if isinstance(value, Edge) else self.constant(value)
        if edge.builder is not self:
            raise InvalidArgumentError("the edge belongs to another builder")
        return edge.id

    def _ids(self, values: Sequence[Operand | None]) -> list[int]:
        if not isinstance(values, list | tuple):
            raise InvalidArgumentError(f"expected a list of edges, not {type(values).__name__}")
        return [self._id(value) for value in values]

    def _edges(self, ids: list[int]) -> list[Edge]:
        return [Edge(self, number) for number in ids]
