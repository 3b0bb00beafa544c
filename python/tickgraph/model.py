"""Loading and saving models."""

import functools
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _tickgraph
from ._arguments import encode_path, instance
from .errors import InvalidArgumentError
from .profile import ROWS, Format, layout


class _Proto(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | _Proto


@dataclass(frozen=True)
class Port:
    """An input or output, as the model declares it.

    A dynamic size in `shape` is its label or None. `shape` and `dtype` are None if they are not declared.
    An output whose rows the model calls maps, as ONNX's ZipMap does, has the keys of its columns in
    `map_keys`.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None
    has_default: bool
    sequence: bool
    optional: bool
    map_keys: tuple[int, ...] | tuple[str, ...] | None = None


@dataclass(frozen=True)
class Metadata:
    """What a model says of itself. Text that it leaves out is empty."""

    name: str
    producer: str
    producer_version: str
    domain: str
    description: str
    graph_description: str
    version: int | None
    properties: dict[str, str]


@dataclass(frozen=True)
class CustomOp:
    """An op of the application's own, which runs on the host with the GIL held.

    Both functions take a list of inputs, with None for one left out, and a dict of attributes, where each is
    a list or an array. They give a list of outputs. For `infer`, inputs and outputs are (dtype, shape) pairs;
    for `compute`, arrays.
    """

    domain: str
    name: str
    infer: Callable[[list[Any], dict[str, Any]], Sequence[tuple[DTypeLike, Sequence[int]]]]
    compute: Callable[[list[Any], dict[str, Any]], Sequence[ArrayLike]]


class Model(_tickgraph.Model):
    """A verified graph, and the weights and plans that its sessions share.

    `source` is the path or the bytes of a `.tg`, ONNX or SameDiff file, an `onnx.ModelProto`, or the folder
    of an exported decoder.

    Files are mapped, and must not be overwritten while the model lives, unless `copy_weights` reads them into
    memory. A model pickles with its weights, so the other side needs no file.
    """

    def __init__(
        self,
        source: ModelSource,
        *,
        verify_checksums: bool = True,
        custom_ops: Sequence[CustomOp] = (),
        copy_weights: bool = False,
    ) -> None:
        self._custom_ops = tuple(instance("a custom op", op, CustomOp) for op in custom_ops)
        options = (bool(verify_checksums), bool(copy_weights), self._custom_ops)
        if isinstance(source, str | os.PathLike):
            super().__init__(encode_path(source), True, *options)
        elif isinstance(source, bytes | bytearray | memoryview):
            super().__init__(bytes(source), False, *options)
        elif hasattr(source, "SerializeToString"):
            super().__init__(source.SerializeToString(), False, *options)
        else:
            raise InvalidArgumentError(f"expected a model's path or bytes, got {type(source).__name__}")

    @classmethod
    def _of_builder(cls, builder: _tickgraph.Builder, custom_ops: Sequence[CustomOp]) -> "Model":
        model = cls.__new__(cls)
        _tickgraph.Model.__init__(model, builder)
        model._custom_ops = tuple(custom_ops)
        return model

    @functools.cached_property
    def inputs(self) -> list[Port]:
        return [Port(*fields) for fields in self._inputs()]

    @functools.cached_property
    def outputs(self) -> list[Port]:
        ports = [Port(*fields) for fields in self._outputs()]
        return [
            port if (keys := self._map_keys(index)) is None else replace(port, map_keys=tuple(keys.tolist()))
            for index, port in enumerate(ports)
        ]

    @property
    def metadata(self) -> Metadata:
        return Metadata(*self._metadata())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.tg` file, atomically."""
        self._save(encode_path(path))

    def inspect(self, format: Format = "text", rows: int = ROWS) -> str:
        """Inputs, outputs, ops and weights as "text" or "json", or the graph as "dot"."""
        return _tickgraph.inspect_model(self, *layout(format, rows)).decode(errors="replace")

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.tg")
            self.save(path)
            return functools.partial(Model, custom_ops=self._custom_ops), (path.read_bytes(),)
