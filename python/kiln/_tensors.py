"""Memory that Kiln shares with NumPy and, through DLPack, with other libraries."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core

DLPACK_CPU, DLPACK_CUDA, DLPACK_CUDA_MANAGED = 1, 2, 13
NUMPY_TYPES = {"f32": np.float32, "u8": np.uint8}


class DLPack(Protocol):
    """A tensor of PyTorch, CuPy, JAX or the like."""

    def __dlpack__(self, *, stream: Any = None) -> Any: ...
    def __dlpack_device__(self) -> tuple[Any, int]: ...


class HostMemory:
    """Shows Kiln's memory to NumPy, whose array then keeps the owner alive."""

    def __init__(
        self,
        owner: object,
        address: int,
        dtype: DTypeLike,
        shape: Sequence[int],
        strides: Sequence[int] = (),
    ) -> None:
        element = np.dtype(dtype)
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "typestr": element.str,
            "shape": tuple(shape),
            "strides": tuple(step * element.itemsize for step in strides) or None,
        }


class Tensor:
    """A result on the CPU or a GPU. `torch.from_dlpack` and its kin take it without a copy."""

    shape: tuple[int, ...]
    dtype: str
    device: str

    def __init__(self, handle: object) -> None:
        self._handle = handle
        self.dtype, shape, _, _, self._gpu = _core.describe_tensor(handle)
        self.shape = tuple(shape)
        self.device = "cpu" if self._gpu < 0 else f"cuda:{self._gpu}"

    def __repr__(self) -> str:
        return f"<kiln.Tensor {self.dtype} {self.shape} on {self.device}>"

    def numpy(self) -> NDArray[Any]:
        """The same memory on the CPU; a copy from a GPU."""
        handle = _core.copy_to_host(self._handle)
        dtype, shape, strides, address, _ = _core.describe_tensor(handle)
        return np.asarray(HostMemory(handle, address, NUMPY_TYPES[dtype], shape, strides))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self._gpu >= 0:
            raise ValueError("a tensor on a GPU cannot become an array without a copy")
        return (np.array if copy else np.asarray)(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CPU, 0) if self._gpu < 0 else (DLPACK_CUDA, self._gpu)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        # Every call returns with its work done, so no stream has anything to wait for.
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a kiln.Tensor is lent only where it is; numpy() makes a copy")
        return _core.lend(self._handle)


def borrow(session: object, tensor: DLPack) -> object:
    """A handle on another library's tensor, once the work that it queued on that is done."""
    on_gpu = tensor.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_CUDA_MANAGED)
    stream = _core.inbox_stream(session) if on_gpu else None
    return _core.borrow_dlpack(session, tensor.__dlpack__(stream=stream))
