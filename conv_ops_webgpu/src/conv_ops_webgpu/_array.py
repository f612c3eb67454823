"""The device array, and the `Memory` through which conv_ops handles it."""

import math
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from conv_ops import Memory

from ._device import device


@dataclass(frozen=True, eq=False, repr=False)
class WebGPUArray:
    """A C-contiguous array on the WebGPU device, made by `to_device` or by a conv_ops call."""

    #: The `wgpu.GPUBuffer` that holds the values.
    buffer: Any
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of items."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the items in bytes."""
        return self.size * self.dtype.itemsize

    def reshape(self, *shape: Any) -> "WebGPUArray":
        """Return a view of the same values in another shape, as `numpy.ndarray.reshape` does."""
        stand_in = np.broadcast_to(False, self.shape)
        return WebGPUArray(self.buffer, stand_in.reshape(*shape).shape, self.dtype)

    def numpy(self) -> np.ndarray:
        """Wait for the device, and return a copy of the values on the host."""
        return device().read(self.buffer, self.nbytes).view(self.dtype).reshape(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("copy=False cannot reach a WebGPU array's values; leave it out")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.numpy(),)

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(
            "a WebGPU array cannot be indexed or read in blocks; "
            "pass its .numpy(), with backend='webgpu' to keep the work on the device"
        )

    def __bool__(self) -> NoReturn:
        raise TypeError("a WebGPU array has no truth value; test its .numpy() instead")

    def __repr__(self) -> str:
        return f"WebGPUArray(shape={self.shape}, dtype={self.dtype})"


class WebGPUMemory(Memory):
    """The device's arrays. They are always dense and writable, and have no arithmetic."""

    device = "webgpu"

    @property
    def namespace(self) -> None:
        return None

    def view(self, array: object) -> WebGPUArray | None:
        return array if isinstance(array, WebGPUArray) else None

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> WebGPUArray:
        return WebGPUArray(device().allocate(math.prod(shape) * dtype.itemsize), shape, dtype)

    def is_dense(self, array: WebGPUArray) -> bool:
        return True

    def is_writable(self, array: WebGPUArray) -> bool:
        return True

    def overlaps(self, first: WebGPUArray, second: WebGPUArray) -> bool:
        return first.buffer is second.buffer

    def copy(self, destination: WebGPUArray, source: WebGPUArray) -> None:
        if destination.dtype == source.dtype:
            device().copy(destination.buffer, source.buffer)
        else:
            device().write(destination.buffer, source.numpy().astype(destination.dtype))

    def upload(self, array: np.ndarray) -> WebGPUArray:
        if array.dtype.hasobject or not array.dtype.itemsize:
            raise TypeError(
                f"an array of dtype {array.dtype} has no fixed-size values to copy to the device; "
                "convert it first, as with .astype('float32')"
            )
        result = self.empty(array.shape, array.dtype)
        device().write(result.buffer, array)
        return result

    def download(self, array: WebGPUArray) -> np.ndarray:
        return array.numpy()


MEMORY = WebGPUMemory()


def to_device(array: ArrayLike) -> WebGPUArray:
    """Copy host data to the device, keeping its dtype. A device array is returned as it is."""
    if isinstance(array, WebGPUArray):
        return array
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError("array is masked, and the device keeps no mask; pass array.filled(value)")
    host = np.asarray(array)
    return MEMORY.upload(np.asarray(host, host.dtype.newbyteorder("="), order="C"))
