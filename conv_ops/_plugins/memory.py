"""How the core views, allocates and copies the arrays of one device."""

from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any

import numpy as np

from .. import _allocation
from .. import _dtypes as dtypes


class Memory:
    """The arrays of one device. This class is the host's; a device backend overrides it.

    The arrays need `shape`, a NumPy `dtype` and `reshape`. Where there is a `namespace`, they
    must also index, transpose and convert as NumPy's do.
    """

    device: str = "cpu"

    @property
    def namespace(self) -> ModuleType | None:
        """A NumPy-like module for these arrays, or None. Composed operations need one."""
        return np

    def view(self, array: object) -> Any | None:
        """Return `array` as this memory's own type without a copy, or None if it is elsewhere."""
        return np.asarray(array) if isinstance(array, np.ndarray) else None

    def scope(self, array: Any | None) -> AbstractContextManager[object]:
        """Return a context that directs work to the device of `array`, or to the default one."""
        return nullcontext()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        """Return a new C-contiguous array, or raise `MemoryError`."""
        return _allocation.empty(shape, np.dtype(dtype))

    def is_dense(self, array: Any) -> bool:
        """Whether a kernel can take `array` as it is."""
        return bool(array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative)

    def dense(self, array: Any, dtype: np.dtype) -> Any:
        """Return `array` as a kernel takes it, in `dtype`, copying only if it must."""
        if array.dtype == dtype and self.is_dense(array):
            return array
        copy = self.empty(array.shape, dtypes.native(dtype))
        self.copy(copy, array)
        return copy

    def copy(self, destination: Any, source: Any) -> None:
        """Overwrite `destination` with `source`, which has the same shape."""
        destination[...] = source

    def overlaps(self, first: Any, second: Any) -> bool:
        """Whether two arrays share memory."""
        try:
            return np.shares_memory(first, second, max_work=100_000)  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            return True

    def is_writable(self, array: Any) -> bool:
        """Whether each cell of `array` can be given a value of its own."""
        if not array.flags.writeable:
            return False
        reach = array.itemsize
        for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
            if size > 1 and stride < reach and array.size:
                return False
            reach += stride * (size - 1)
        return True

    def upload(self, array: np.ndarray) -> Any:
        """Return a dense host array as an array of this memory."""
        return array

    def download(self, array: Any) -> np.ndarray:
        """Return an array of this memory as a host array."""
        return np.asarray(array)


HOST = Memory()
