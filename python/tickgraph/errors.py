"""Everything that tickgraph raises is an Error."""


class Error(Exception):
    """The base of tickgraph's errors."""


class InvalidArgumentError(Error, ValueError):
    """A call or an input that cannot be accepted."""


class InvalidModelError(Error):
    """A damaged or inconsistent graph or file."""


class UnsupportedError(Error):
    """Valid, but not implemented or past a stated limit."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class RunError(Error):
    """A node failed on these shapes or this data."""


class OutOfMemoryError(Error):
    """The memory limit or the device refused an allocation."""


class DeviceError(Error):
    """A device or its libraries are missing, or a driver call failed."""


class CancelledError(Error):
    """Another thread cancelled the run."""


class DeadlineError(Error, TimeoutError):
    """The run outlasted its timeout."""


# By the status numbers of tickgraph.h.
BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: InvalidModelError,
    3: UnsupportedError,
    4: FileError,
    5: RunError,
    6: OutOfMemoryError,
    7: DeviceError,
    8: CancelledError,
    9: DeadlineError,
    10: Error,
}
