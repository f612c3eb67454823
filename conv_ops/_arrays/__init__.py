"""Array kinds: how to describe, reshape and run each library's arrays.

A framework's module is imported only once one of its arrays arrives.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .device import device_kind
from .kind import ArrayKind
from .resident import HOST_KIND


def kind_of(arrays: Sequence[Any]) -> ArrayKind:
    """Return the kind of the first of `arrays` that is not plain host data."""
    for array in arrays[1:]:
        # A Dask array holds other kinds as its chunks, so it outranks them.
        if _is_instance(array, "dask.array", "Array"):
            return _kind_of_one(array)
    for array in arrays:
        if (kind := _kind_of_one(array)) is not HOST_KIND:
            return kind
    return HOST_KIND


def _is_instance(array: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(array, getattr(sys.modules[module], name, ()))


def _first_entry(array: Any) -> Any:
    return _first_entry(array[0]) if type(array) in (list, tuple) and array else array


def _kind_of_one(array: Any) -> ArrayKind:
    # NumPy would drop the gradients of a list of tensors or tracers.
    first = _first_entry(array)
    if type(first) is np.ndarray:
        return HOST_KIND
    if _is_instance(first, "torch", "Tensor"):
        # Any other form of import takes a tenth of a tiny call.
        import conv_ops._arrays.torch as tensors

        return tensors.TORCH_KIND
    if _is_instance(first, "jax", "Array"):
        from .jax import JAX_KIND

        return JAX_KIND
    if type(array) in (list, tuple):
        return HOST_KIND
    if _is_instance(array, "dask.array", "Array"):
        from .chunked import DASK_KIND

        return DASK_KIND
    if _is_instance(array, "numpy.ma", "MaskedArray"):
        from .masked import MASKED_KIND

        return MASKED_KIND
    if isinstance(array, np.ndarray):
        return HOST_KIND
    return device_kind(array) or HOST_KIND
