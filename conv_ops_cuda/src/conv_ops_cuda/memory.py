"""CUDA memory as CuPy arrays. CuPy is imported only once GPU work is asked for."""

import math
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from conv_ops import Memory

# DLPack's device types for CUDA memory and CUDA managed memory.
_DLPACK_CUDA = (2, 13)
_BYTE = np.dtype(np.uint8)


@cache
def cupy() -> Any:
    """Return the `cupy` module."""
    return import_module("cupy")


def why_no_gpu() -> str | None:
    """Return why CuPy cannot reach a GPU, or None."""
    try:
        count = cupy().cuda.runtime.getDeviceCount()
    except ImportError as error:
        return f"CuPy cannot be imported ({error})"
    except RuntimeError as error:
        return f"CuPy finds no usable NVIDIA driver and GPU ({error})"
    return None if count else "CuPy finds no GPU"


def check_device(array: Any, device: int) -> None:
    """Refuse an array that is not on `device`, where the call runs."""
    if array.data.device_id != device:
        raise ValueError(
            f"one array is on GPU {array.data.device_id} and another on GPU {device}; "
            "move them all to one device"
        )


class CudaMemory(Memory):
    """The arrays of every CUDA device."""

    device = "cuda"

    @property
    def namespace(self) -> ModuleType:
        return cupy()

    def view(self, array: Any) -> Any | None:
        """Return any CUDA array as a CuPy array on the same memory.

        The current stream waits for what the array's own library has queued.
        """
        if _is_instance(array, "cupy", "ndarray"):
            return array
        if hasattr(array, "__dlpack_device__"):
            on_gpu = array.__dlpack_device__()[0] in _DLPACK_CUDA and not why_no_gpu()
            return cupy().from_dlpack(array) if on_gpu else None
        if hasattr(array, "__cuda_array_interface__") and not why_no_gpu():
            return cupy().asarray(array)
        return None

    def scope(self, array: Any | None) -> AbstractContextManager[object]:
        """Select the device of `array`, and for a torch tensor torch's current stream too."""
        if array is None:
            return nullcontext()
        if _is_instance(array, "cupy", "ndarray"):
            return array.device
        if _is_instance(array, "torch", "Tensor"):
            return _torch_scope(array.device)
        return cupy().cuda.Device(array.__dlpack_device__()[1])

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        size = math.prod(shape) * dtype.itemsize
        if size > sys.maxsize // 2:
            raise MemoryError
        # Given memory, CuPy also holds dtypes that it cannot compute with, which im2col takes.
        return cupy().ndarray(shape, dtype, cupy().cuda.alloc(size))

    def is_dense(self, array: Any) -> bool:
        return array.flags.c_contiguous

    def copy(self, destination: Any, source: Any) -> None:
        check_device(source, destination.data.device_id)
        destination[...] = source

    def overlaps(self, first: Any, second: Any) -> bool:
        # CuPy's own test misses two DLPack views of one buffer.
        return super().overlaps(_addresses(first), _addresses(second))

    def is_writable(self, array: Any) -> bool:
        return super().is_writable(_addresses(array))

    def upload(self, array: np.ndarray) -> Any:
        raw = cupy().asarray(array.reshape(-1).view(_BYTE), blocking=True)
        return cupy().ndarray(array.shape, array.dtype, raw.data)

    def download(self, array: Any) -> np.ndarray:
        with array.device:
            dense = self.dense(array, array.dtype)
            raw = cupy().ndarray((dense.nbytes,), _BYTE, dense.data).get()
        return raw.view(array.dtype).reshape(array.shape)


def _is_instance(array: object, module: str, name: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


@contextmanager
def _torch_scope(device: Any) -> Iterator[None]:
    stream = sys.modules["torch"].cuda.current_stream(device)
    with cupy().cuda.Device(device.index), cupy().cuda.Stream.from_external(stream):
        yield


def _addresses(array: Any) -> np.ndarray:
    """Return a NumPy array at the addresses of a device array. It must never be read."""
    interface = {
        "version": 3,
        "shape": array.shape,
        "strides": array.strides,
        "typestr": f"|V{array.dtype.itemsize}",
        # An empty device array has the null address, which NumPy refuses.
        "data": (array.data.ptr or 1, False),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
