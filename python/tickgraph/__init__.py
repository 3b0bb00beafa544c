"""A runtime for graphs that branch and loop.

session = tickgraph.Session("model.onnx")
outputs = session.run({"x": array})
states = session.node_states()
"""

from ._tickgraph import DeviceTensor
from ._tickgraph import version as __version__
from .builder import Builder, Edge, Trip
from .errors import (
    CancelledError,
    DeadlineError,
    DeviceError,
    Error,
    FileError,
    InvalidArgumentError,
    InvalidModelError,
    OutOfMemoryError,
    RunError,
    UnsupportedError,
)
from .host import Device, devices, set_log_level
from .model import CustomOp, Metadata, Model, Port
from .profile import Profile
from .session import MemoryStatistics, NodeState, Session

__all__ = [
    "Builder",
    "CancelledError",
    "CustomOp",
    "DeadlineError",
    "Device",
    "DeviceError",
    "DeviceTensor",
    "Edge",
    "Error",
    "FileError",
    "InvalidArgumentError",
    "InvalidModelError",
    "MemoryStatistics",
    "Metadata",
    "Model",
    "NodeState",
    "OutOfMemoryError",
    "Port",
    "Profile",
    "RunError",
    "Session",
    "Trip",
    "UnsupportedError",
    "__version__",
    "devices",
    "set_log_level",
]
