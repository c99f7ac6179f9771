"""The kinds of argument that several calls share."""

import os
from typing import Literal

Path = str | os.PathLike[str]
Size = int | tuple[int, int]
Precision = Literal["auto", "f32", "f16", "bf16"]
Split = Literal["train", "valid", "test"]


def optional_path(path: Path | None) -> bytes | None:
    return None if path is None else os.fsencode(path)


def width_and_height(size: Size | None) -> tuple[int, int]:
    if isinstance(size, tuple | list):
        return size
    return (size or 0, size or 0)
