"""Execution providers, as tickgraph's devices."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from .. import devices

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions = Sequence[Mapping[Any, Any]]


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    has_cuda = any(device.available and device.name.startswith("cuda") for device in devices())
    return [CUDA, CPU] if has_cuda else [CPU]


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"


def choose(providers: Providers, options: ProviderOptions | None) -> dict[str, dict[str, str]]:
    """The providers that a session reports, with their options. It runs on the first."""
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise ValueError("providers must be a sequence of names, or of pairs of a name and its options")
    if options and len(options) != len(providers):
        raise ValueError("providers and provider_options must have one length")
    chosen: dict[str, dict[str, str]] = {}
    for index, entry in enumerate(providers):
        name, own = (entry, options[index] if options else {}) if isinstance(entry, str) else entry
        if name == CPU or name in get_available_providers():
            chosen.setdefault(name, {str(key): str(value) for key, value in own.items()})
        else:
            warnings.warn(
                f"the provider {name!r} is not available, only {get_available_providers()}", stacklevel=4
            )
    if CUDA in chosen:
        chosen[CUDA].setdefault("device_id", "0")
    return chosen | {CPU: {}}


def device_options(chosen: dict[str, dict[str, str]]) -> dict[str, Any]:
    """For tickgraph.Session. CUDA's other options only tune ONNX Runtime."""
    if next(iter(chosen)) == CPU:
        return {}
    cuda = chosen[CUDA]
    return {
        "device": f"cuda:{cuda['device_id']}",
        "precision": "tf32" if cuda.get("use_tf32") in ("1", "True") else "fp32",
        "memory_limit": min(int(cuda.get("gpu_mem_limit", 0)), 2**62) or None,
        "stream": int(cuda.get("user_compute_stream", 0)) or None,
    }
