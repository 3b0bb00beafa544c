"""ONNX Runtime's exception classes, and which of them stands for each of tickgraph's."""

from .. import errors


class Fail(Exception): ...


class InvalidArgument(Exception): ...


class NoSuchFile(Exception): ...


class NoModel(Exception): ...


class EngineError(Exception): ...


class RuntimeException(Exception): ...


class InvalidProtobuf(Exception): ...


class ModelLoaded(Exception): ...


class NotImplemented(Exception): ...


class InvalidGraph(Exception): ...


class EPFail(Exception): ...


class ModelLoadCanceled(Exception): ...


class ModelRequiresCompilation(Exception): ...


class NotFound(Exception): ...


class BadModel(InvalidProtobuf, InvalidGraph, Fail):
    """Which of these ONNX Runtime raises depends on the stage of loading that notices."""


class UnsupportedModel(NotImplemented, InvalidGraph, Fail):
    """Which of these it raises for an unknown op depends on the op's domain."""


class NodeFailure(Fail, InvalidArgument, RuntimeException):
    """Which of these it raises depends on the kernel."""


_STATUSES: dict[type[errors.Error], tuple[type[Exception], str]] = {
    errors.InvalidArgumentError: (InvalidArgument, "2 : INVALID_ARGUMENT"),
    errors.FileError: (NoSuchFile, "3 : NO_SUCHFILE"),
    errors.InvalidModelError: (BadModel, "7 : INVALID_PROTOBUF"),
    errors.UnsupportedError: (UnsupportedModel, "9 : NOT_IMPLEMENTED"),
    errors.RunError: (NodeFailure, "1 : FAIL"),
    errors.DeviceError: (EPFail, "11 : EP_FAIL"),
}


def translated(error: errors.Error) -> Exception:
    kind, status = _STATUSES.get(type(error), (Fail, "1 : FAIL"))
    return kind(f"[ONNXRuntimeError] : {status} : {error}")


def not_implemented(what: str) -> Exception:
    return translated(errors.UnsupportedError(f"tickgraph does not implement {what}"))
