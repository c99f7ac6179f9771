from typing import NamedTuple

from . import _core


class Device(NamedTuple):
    id: str
    name: str
    details: str
    cores: int
    total_bytes: int
    free_bytes: int


def devices() -> list[Device]:
    """The CPU, and then each GPU that works. `id` is what a `device` argument takes."""
    return [Device(*row) for row in _core.list_devices()]
