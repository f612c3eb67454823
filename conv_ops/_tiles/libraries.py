"""The few array functions that tiling needs and that array libraries spell differently."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from .. import _dtypes as dtypes
from .._arrays import kind_of
from .._arrays.resident import HOST_KIND, as_host_array


class Library:
    """A library whose module `xp` follows NumPy."""

    def __init__(self, module: str) -> None:
        self.xp: Any = import_module(module)

    def stack(self, tiles: Sequence[Any]) -> Any:
        """Return a new batch."""
        return self.xp.stack(tiles)

    def apply(self, fn: Callable[[Any], Any], batch: Any) -> Any:
        """Return `fn(batch)` as an array of this library."""
        return self.xp.asarray(_one_result(fn, batch))

    def copy(self, array: Any) -> Any:
        """Return a copy, which keeps no larger array alive."""
        return array.copy()

    def cast(self, array: Any, dtype: np.dtype) -> Any:
        """Return `array` in `dtype`."""
        return array if array.dtype == dtype else array.astype(dtype)

    def constant(self, values: np.ndarray, dtype: np.dtype, like: Any) -> Any:
        """Return host `values` in `dtype`, on the device of `like`."""
        return self.xp.asarray(values.astype(dtype))

    def blending_dtype(self, dtype: np.dtype) -> np.dtype:
        """Return the dtype in which tiles of `dtype` are averaged."""
        return dtypes.accumulator(dtypes.mean_dtype(dtype))


class _NumPy(Library):
    def stack(self, tiles: Sequence[Any]) -> Any:
        return np.ascontiguousarray(np.stack(tiles))

    def apply(self, fn: Callable[[Any], Any], batch: Any) -> Any:
        return as_host_array(_one_result(fn, batch))

    def blending_dtype(self, dtype: np.dtype) -> np.dtype:
        too_long = dtypes.is_integer(dtype) and dtype.itemsize == 8
        return np.dtype(np.longdouble) if too_long else super().blending_dtype(dtype)


class _Jax(Library):
    def blending_dtype(self, dtype: np.dtype) -> np.dtype:
        return import_module("jax").dtypes.canonicalize_dtype(super().blending_dtype(dtype))


class _Torch(Library):
    def apply(self, fn: Callable[[Any], Any], batch: Any) -> Any:
        return kind_of((batch,)).adopt(_one_result(fn, batch))

    def copy(self, array: Any) -> Any:
        return array.clone()

    def cast(self, array: Any, dtype: np.dtype) -> Any:
        return array.to(getattr(self.xp, dtype.name))

    def constant(self, values: np.ndarray, dtype: np.dtype, like: Any) -> Any:
        return self.xp.as_tensor(values.astype(dtype), device=like.device)


class _Dask(Library):
    def __init__(self, module: str) -> None:
        super().__init__(module)
        self._sample: np.ndarray | None = None

    def apply(self, fn: Callable[[Any], Any], batch: Any) -> Any:
        # A lazy result needs its shape and dtype now, so `fn` first sees one tile of zeros.
        if self._sample is None:
            self._sample = NUMPY.apply(fn, np.zeros((1, *batch.shape[1:]), batch.dtype))
        shape, dtype = (len(batch), *self._sample.shape[1:]), self._sample.dtype
        result = import_module("dask").delayed(_apply_as_declared)(fn, batch, shape, dtype)
        return self.xp.from_delayed(result, shape, dtype)

    def blending_dtype(self, dtype: np.dtype) -> np.dtype:
        return NUMPY.blending_dtype(dtype)


def _one_result(fn: Callable[[Any], Any], batch: Any) -> Any:
    result = fn(batch)
    # Stacked, a model's several outputs could pass for a batch of tiles with channels.
    if result is None or isinstance(result, (tuple, dict)):
        found = "None" if result is None else f"a {type(result).__name__}"
        raise TypeError(
            f"fn returned {found}; return one array, with any further outputs as more channels"
        )
    return result


def _apply_as_declared(
    fn: Callable[[Any], Any], batch: np.ndarray, shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    result = NUMPY.apply(fn, batch.copy())
    if (result.shape, result.dtype) != (shape, dtype):
        raise ValueError(
            f"fn returned {result.shape} {result.dtype} where its result for a tile of zeros "
            f"implied {shape} {dtype}; return the same channels and dtype for every batch"
        )
    return result.copy()


NUMPY = _NumPy("numpy")
_LIBRARIES = {
    "cupy": (Library, "cupy"),
    "dask": (_Dask, "dask.array"),
    "jax": (_Jax, "jax.numpy"),
    "jaxlib": (_Jax, "jax.numpy"),
    "torch": (_Torch, "torch"),
}


def library_of(x: Any) -> Library:
    """Return the library that `x` belongs to."""
    if kind_of((x,)) is HOST_KIND:
        return NUMPY
    for base in type(x).__mro__:
        if found := _LIBRARIES.get(base.__module__.partition(".")[0]):
            return found[0](found[1])
    raise TypeError(
        f"x is a {type(x).__name__}, which map_tiles cannot blend; pass a NumPy, Zarr, CuPy, "
        "torch, JAX or Dask array, and fill any masked cells with x.filled(value)"
    )
