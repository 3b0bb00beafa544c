"""OrtValue: an array on the host or on a CUDA device, a sequence, or an empty optional."""

import ctypes
import functools
import math
import threading
from collections.abc import Sequence
from typing import Any

import ml_dtypes  # noqa: F401  It teaches NumPy the names below.
import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import Builder, DeviceTensor, Session
from ._errors import not_implemented

# ONNX's number for each element type, and its names in NumPy and in ONNX Runtime.
_TYPES = {
    1: ("float32", "float"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    8: ("object", "string"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("float64", "double"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    16: ("bfloat16", "bfloat16"),
    17: ("float8_e4m3fn", "float8e4m3fn"),
    18: ("float8_e4m3fnuz", "float8e4m3fnuz"),
    19: ("float8_e5m2", "float8e5m2"),
    20: ("float8_e5m2fnuz", "float8e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4_e2m1fn", "float4e2m1"),
    24: ("float8_e8m0fnu", "float8e8m0"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
}
_NUMBERS = {name: number for number, (name, _) in _TYPES.items()}
_STRING = 8
# ONNX Runtime packs these, and tickgraph gives each element a byte.
_NARROWER_THAN_A_BYTE = (21, 22, 23, 25, 26)
_DLPACK_CPU, _DLPACK_CUDA = 1, 2


def type_number(dtype: np.dtype[Any]) -> int:
    return _STRING if dtype.kind in "SUT" else _NUMBERS[dtype.name]


def type_name(dtype: np.dtype[Any] | None) -> str:
    return "undefined" if dtype is None else _TYPES[type_number(dtype)][1]


def to_dtype(element_type: int | DTypeLike) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in _TYPES or element_type in _NARROWER_THAN_A_BYTE:
        raise not_implemented(f"raw buffers of the element type {element_type}")
    return np.dtype(_TYPES[element_type][0])


class _CudaMemory:
    """Allocates and copies outside of runs, through a session of a model that does nothing."""

    def __init__(self, device_id: int) -> None:
        graph = Builder()
        graph.output("y", graph.input("x", np.float32))
        self.session = Session(graph.finish(), f"cuda:{device_id}")
        self._lock = threading.Lock()

    def allocate(self, dtype: np.dtype[Any], shape: Sequence[int]) -> Any:
        with self._lock:
            return self.session.allocate(dtype, shape)

    def copy(self, source: Any, target: Any) -> None:
        with self._lock:
            self.session.copy(source, target)


_cuda_memory = functools.cache(_CudaMemory)


def is_cuda(device_type: str) -> bool:
    if device_type.lower() not in ("cpu", "cuda"):
        raise not_implemented(f"the device type {device_type!r}")
    return device_type.lower() == "cuda"


def at_address(
    device_type: str, device_id: int, element_type: Any, shape: Sequence[int], address: int
) -> "OrtValue":
    """The caller's own memory, with no copy."""
    dtype, count = to_dtype(element_type), math.prod(shape)
    if dtype.kind in "OSUT" or (not address and count):
        raise RuntimeError("a bound buffer needs a numeric element type and an address")
    if is_cuda(device_type):
        return OrtValue(_cuda_memory(device_id).session._wrap(address, dtype, shape))
    memory = (ctypes.c_byte * (count * dtype.itemsize)).from_address(address)
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))


class OrtDevice:
    def __init__(self, device_type: str, device_id: int) -> None:
        self._is_cuda, self._id = is_cuda(device_type), device_id

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        return OrtDevice(ort_device_name, device_id)

    def device_id(self) -> int:
        return self._id

    def device_type(self) -> int:
        """0 for the CPU and 1 for a GPU."""
        return int(self._is_cuda)


class OrtValue:
    __slots__ = ("_content",)

    def __init__(self, content: Any) -> None:
        self._content = content

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """On the CPU it shares a contiguous array's memory."""
        return cls(np.asarray(numpy_obj, order="C"))._moved_to(device_type, device_id)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], /, onnx_element_type: int) -> "OrtValue":
        return cls(data.view(to_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        dtype = to_dtype(element_type)
        return cls(
            _cuda_memory(device_id).allocate(dtype, shape) if is_cuda(device_type) else np.zeros(shape, dtype)
        )

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray | DeviceTensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._content, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def device_name(self) -> str:
        return "cuda" if isinstance(self._content, DeviceTensor) else "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def element_type(self) -> int:
        return type_number(self._tensor().dtype)

    def data_type(self) -> str:
        if self.is_tensor_sequence():
            return f"seq(tensor({type_name(self._content[0].dtype if self._content else None)}))"
        return f"tensor({type_name(self._tensor().dtype)})"

    def tensor_size_in_bytes(self) -> int:
        return int(math.prod(self.shape()) * self._tensor().dtype.itemsize)

    def data_ptr(self) -> int:
        tensor = self._tensor()
        return int(tensor._address if isinstance(tensor, DeviceTensor) else tensor.ctypes.data)

    def numpy(self) -> NDArray[Any]:
        """The array itself, or a copy of what is on a device."""
        tensor = self._tensor()
        if isinstance(tensor, np.ndarray):
            return tensor
        array = np.empty(tensor.shape, tensor.dtype)
        _cuda_memory(self.__dlpack_device__()[1]).copy(tensor, array)
        return array

    def update_inplace(self, np_arr: NDArray[Any]) -> None:
        tensor = self._tensor()
        if np_arr.size != math.prod(tensor.shape) or np_arr.dtype != tensor.dtype:
            raise RuntimeError("the array must have the value's element type and number of elements")
        if isinstance(tensor, np.ndarray):
            tensor[...] = np_arr.reshape(tensor.shape)
        else:
            _cuda_memory(self.__dlpack_device__()[1]).copy(np_arr, tensor)

    def __dlpack__(self, **arguments: Any) -> Any:
        return self._tensor().__dlpack__(**arguments)

    def __dlpack_device__(self) -> tuple[int, int]:
        is_on_device = isinstance(self._content, DeviceTensor)
        return self._content.__dlpack_device__() if is_on_device else (_DLPACK_CPU, 0)

    def _tensor(self) -> Any:
        if not self.is_tensor():
            raise RuntimeError("the OrtValue is no tensor")
        return self._content

    def _moved_to(self, device_type: str, device_id: int) -> "OrtValue":
        """Itself if it is there already, or if it is no numeric tensor."""
        place = (_DLPACK_CUDA, device_id) if is_cuda(device_type) else (_DLPACK_CPU, 0)
        if place == self.__dlpack_device__() or not self.is_tensor() or self.element_type() == _STRING:
            return self
        array = self.numpy()
        if not is_cuda(device_type):
            return OrtValue(array)
        moved = OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype, device_type, device_id)
        moved.update_inplace(array)
        return moved
