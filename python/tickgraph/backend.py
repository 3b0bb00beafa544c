"""The `onnx.backend` interface. It needs the `onnx` package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from .errors import InvalidArgumentError
from .host import devices
from .session import Session


def _device_name(device: str) -> str:
    name = device.lower()
    return name if name == "cpu" or ":" in name else f"{name}:0"


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        element = onnx.helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else onnx.TensorProto.FLOAT
        return onnx.helper.make_tensor_sequence_value_info(name, element, None)
    array = np.asarray(value)
    return onnx.helper.make_tensor_value_info(
        name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )


class BackendRep(base.BackendRep):
    def __init__(self, session: Session) -> None:
        self.session = session
        self._results = base.namedtupledict("Outputs", [port.name for port in session.outputs])

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """`inputs` is a dict, one array, or a list for all the inputs or for those with no default."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            ports = self.session.inputs
            names = [port.name for port in ports if len(values) == len(ports) or not port.has_default]
            if len(values) != len(names):
                raise InvalidArgumentError(f"expected the {len(names)} inputs {names}, got {len(values)}")
            inputs = dict(zip(names, values, strict=True))
        results = self.session.run(inputs, timeout=options.get("timeout"))
        return self._results(*(results[port.name] for port in self.session.outputs))


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        """Takes Session's options, and ignores the tolerances that ONNX's test runner passes along."""
        options = {name: value for name, value in options.items() if name not in ("rtol", "atol")}
        return BackendRep(Session(model, _device_name(device), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """`inputs` has one entry for each input that the node names. `opset_version` picks the opset."""
        feeds = dict(zip(filter(None, node.input), inputs, strict=True))
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        graph = onnx.helper.make_graph([node], "node", [_declare(*feed) for feed in feeds.items()], outputs)
        version = options.pop("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid(node.domain, version)])
        return cls.prepare(model, device, **options).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        name = _device_name(device)
        return name == "cpu" or any(found.available and found.name == name for found in devices())


# ONNX's test runner takes a module with these.
is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
