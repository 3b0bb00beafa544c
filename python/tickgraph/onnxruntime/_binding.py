"""IOBinding."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from ._options import RunOptions
from ._values import OrtValue, at_address, is_cuda

if TYPE_CHECKING:
    from ._session import InferenceSession


class IOBinding:
    """Inputs are read in place at each run. An output goes into a buffer, or is made anew on a device."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        # Each output's buffer or, after a run, its result.
        self._outputs: dict[str, OrtValue] = {}
        # The device of each output that has no buffer.
        self._places: dict[str, tuple[str, int]] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self.bind_ortvalue_input(name, OrtValue(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self.bind_ortvalue_input(name, at_address(device_type, device_id, element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._session._input_names:
            raise RuntimeError(f"the model has no input {name!r}")
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self._outputs[name] = OrtValue(None)
            self._places[name] = ("cuda" if is_cuda(device_type) else "cpu", device_id)
        elif element_type is None or shape is None:
            raise ValueError("a buffer needs its element_type and its shape")
        else:
            self.bind_ortvalue_output(
                name, at_address(device_type, device_id, element_type, shape, buffer_ptr)
            )

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue
        self._places.pop(name, None)

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.numpy().copy() if value.is_tensor() else value._content for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._places.clear()

    def synchronize_inputs(self) -> None:
        """A run waits by itself for the work on CUDA's default stream."""

    def synchronize_outputs(self) -> None:
        """A run has ended when it returns."""

    def _run(self, run_options: RunOptions | None) -> None:
        if not self._outputs:
            raise RuntimeError("no output is bound")
        buffers = {name: value._content for name, value in self._outputs.items() if name not in self._places}
        keeps_on_device = any(device_type == "cuda" for device_type, _ in self._places.values())
        results = self._session._execute(
            list(self._outputs), self._inputs, run_options, keeps_on_device, buffers
        )
        for name, result in zip(self._outputs, results, strict=True):
            if name in self._places:
                self._outputs[name] = OrtValue(result)._moved_to(*self._places[name])
            elif result.shape != buffers[name].shape:
                raise RuntimeError(
                    f"output {name!r} has the shape {result.shape}, but its buffer has {buffers[name].shape}"
                )
