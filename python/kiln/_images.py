"""The forms in which an image may be given."""

import os
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import Path
from ._errors import InvalidError
from ._tensors import DLPack, HostMemory, Tensor, borrow


class PillowImage(Protocol):
    @property
    def mode(self) -> str: ...
    def convert(self, mode: str) -> Any: ...


Image = NDArray[np.uint8] | Path | PillowImage | DLPack


def read_image(path: Path) -> NDArray[np.uint8]:
    """Decodes a file to height x width x RGB, turned upright as its EXIF data says."""
    owner, address, height, width = _core.read_image(os.fsencode(path))
    return np.asarray(HostMemory(owner, address, np.uint8, (height, width, 3)))


def require_rgb_bytes(dtype: str, shape: tuple[int, ...]) -> None:
    if dtype not in ("uint8", "u8") or len(shape) != 3 or shape[2] != 3:
        raise InvalidError(f"an image must be height x width x 3 uint8 (RGB), not {shape} {dtype}")


def as_pixels(session: object, image: Any) -> NDArray[np.uint8]:
    """Called by the core for any image that is not already dense RGB bytes."""
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if hasattr(image, "convert") and hasattr(image, "mode"):
        if image.mode.startswith(("I", "F")):  # Pillow would clip these to 255
            raise InvalidError(f"an image of mode {image.mode} has no 8-bit scale; give its file")
        return np.asarray(image.convert("RGB"))
    if not isinstance(image, np.ndarray):
        if not hasattr(image, "__dlpack__"):
            raise TypeError(
                "an image must be an array, a tensor, a Pillow image or a path, "
                f"not {type(image).__name__}"
            )
        tensor = Tensor(borrow(session, image))
        require_rgb_bytes(tensor.dtype, tensor.shape)
        image = tensor.numpy()
    require_rgb_bytes(image.dtype.name, image.shape)
    return np.ascontiguousarray(image)
