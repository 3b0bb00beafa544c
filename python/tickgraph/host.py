"""What concerns the whole process: its devices and its log."""

import atexit
import logging
from dataclasses import dataclass

from . import _tickgraph

# In the order of tg_log_level.
_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING)


@dataclass(frozen=True)
class Device:
    """An entry that is not available stands for a whole kind, and its description says what is missing."""

    name: str
    description: str
    memory_bytes: int
    available: bool


def devices() -> list[Device]:
    return [Device(*fields) for fields in _tickgraph.devices()]


def _log(level: int, message: str) -> None:
    logging.getLogger("tickgraph").log(_LEVELS[level], "%s", message)


def set_log_level(level: int | None) -> None:
    """Sends messages from this `logging` level up to the logger "tickgraph". None stops them."""
    wanted = [index for index, known in enumerate(_LEVELS) if level is not None and known >= level]
    _tickgraph.set_log_callback(min(wanted, default=0), _log if wanted else None)


atexit.register(set_log_level, None)
