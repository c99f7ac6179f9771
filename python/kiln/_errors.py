"""An exception for each of Kiln's statuses, and where its notices go."""

import logging


class Error(Exception):
    """Any failure of Kiln's."""


class InvalidError(Error, ValueError):
    """An argument makes no sense."""


class BadFileError(Error, ValueError):
    """A file is malformed, cut short or does not match another."""


class FileError(Error, OSError):
    """The system could not read or write a file."""


class UnsupportedError(Error):
    """The request is valid, but beyond what Kiln does or past a stated limit."""


class OutOfMemoryError(Error, MemoryError):
    """On the host or on the device."""


class NoDeviceError(Error):
    """The device, its driver or one of its libraries is missing."""


class DeviceError(Error):
    """A call to the device failed."""


class NotFiniteError(Error, ArithmeticError):
    """A result overflowed or training diverged."""


def log_notice(message: str) -> None:
    logging.getLogger("kiln").warning("%s", message)
