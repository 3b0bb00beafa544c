"""Checks of arguments, so that a mistake raises an Error and never reaches the native module."""

import numbers
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from .errors import InvalidArgumentError

if TYPE_CHECKING:
    from .model import Port

T = TypeVar("T")


def integer(name: str, value: object, lowest: int = 0, bits: int = 63) -> int:
    if not isinstance(value, numbers.Integral) or not lowest <= int(value) < 1 << bits:
        raise InvalidArgumentError(f"{name} must be an integer from {lowest}, not {value!r}")
    return int(value)


def choice(name: str, value: object, literal: object) -> int:
    """The position of `value` among the alternatives of a Literal."""
    if value not in get_args(literal):
        raise InvalidArgumentError(f"{name} must be one of {get_args(literal)}, not {value!r}")
    return get_args(literal).index(value)


def instance(name: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise InvalidArgumentError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return value


def encode_path(path: str | os.PathLike[str]) -> bytes:
    if not isinstance(path, str | os.PathLike) or b"\0" in os.fsencode(path):
        raise InvalidArgumentError(f"{path!r} is not a path")
    return os.fsencode(path)


def as_array(value: object, declared: np.dtype[Any] | None) -> NDArray[Any]:
    """Python's numbers, strings and lists take the declared type. What has a type of its own keeps it."""
    if declared is None or not isinstance(value, int | float | str | bytes | list | tuple):
        return np.asarray(value)
    array = np.asarray(value, dtype=declared)
    if declared.kind in "biu" and not np.array_equal(array, value):
        raise ValueError(f"the values cannot be held exactly as {declared}")
    return array


def zeros_for_shapes(shapes: Mapping[str, Any], ports: list["Port"]) -> dict[str, Any]:
    """A run's inputs: zeros for each entry that is a shape, and the others as they are."""
    inputs = dict(instance("shapes", shapes, Mapping))  # type: ignore[type-abstract]
    for port in ports:
        shape = inputs.get(port.name)
        if port.sequence or not isinstance(shape, tuple | list):
            continue
        sizes = [integer(f"a size of {port.name!r}", size) for size in shape]
        dtype = np.dtype(np.float32) if port.dtype is None else port.dtype
        try:
            inputs[port.name] = np.zeros(sizes, str if dtype.kind == "O" else dtype)
        except (ValueError, MemoryError) as error:
            raise InvalidArgumentError(
                f"input {port.name!r} cannot have the shape {shape}: {error}"
            ) from None
    return inputs
