"""ONNX Runtime's functions that concern the whole process."""

import logging

from .. import __version__, set_log_level
from ._errors import not_implemented

# The release of ONNX Runtime whose interface this package follows.
VERSION = "1.24.2"
# For the severities 0 to 2. Errors are raised and not logged.
_LOG_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING)


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"tickgraph {__version__}, with the interface of ONNX Runtime {VERSION}"


def set_default_logger_severity(severity: int) -> None:
    """Messages go to the `logging` logger "tickgraph"."""
    set_log_level(_LOG_LEVELS[severity] if 0 <= severity < len(_LOG_LEVELS) else None)


def set_seed(seed: int) -> None:
    raise not_implemented("set_seed: give each random op a `seed` attribute")


def _has_no_effect(*_arguments: object, **_keywords: object) -> None:
    """It only tunes ONNX Runtime."""


create_and_register_allocator = _has_no_effect
disable_telemetry_events = _has_no_effect
enable_telemetry_events = _has_no_effect
preload_dlls = _has_no_effect
set_default_logger_verbosity = _has_no_effect
set_global_thread_pool_sizes = _has_no_effect
