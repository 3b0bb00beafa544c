"""Asking another library for its tensor."""

import sys
from typing import Any


def _capsule(tensor: Any, **arguments: int) -> Any:
    try:
        return tensor.__dlpack__(max_version=(1, 0), **arguments)
    except TypeError:
        # The protocol's way to learn that a library predates versions.
        return tensor.__dlpack__(**arguments)


def host_capsule(tensor: Any) -> Any:
    return _capsule(tensor)


def cuda_capsule(tensor: Any, device_index: int, stream: int) -> Any:
    """The library makes later work on `stream` wait for what it has queued on the tensor."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(tensor, torch.Tensor) or torch.cuda.current_device() == device_index:
        return _capsule(tensor, stream=stream)
    # PyTorch looks at the streams of its current device, whichever one the tensor is on.
    with torch.cuda.device(device_index):
        return _capsule(tensor, stream=stream)
