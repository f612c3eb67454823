"""Call `conv_ops.capi` through ctypes, with buffers as addresses."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_double, c_float, c_int, c_int64, c_void_p, py_object
from functools import cache
from typing import Any

import numpy as np

from conv_ops import capi

_name_of = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_address_of = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def function(operation: str, dtype: str) -> Callable[..., int]:
    """The C function for `operation` on "float32" or "float64"."""
    options: dict[str, tuple[Any, ...]] = {
        "im2col": (c_char_p, c_float if dtype == "float32" else c_double),
        "col2im": (c_char_p,),
        "max_pool": (c_void_p,),
        "avg_pool": (c_int64,),
    }
    buffers = (c_void_p, c_int64) * 2
    capsule = vars(capi)["__pyx_capi__"][f"{operation}_f{dtype[-2:]}"]
    signature = ctypes.CFUNCTYPE(c_int, c_void_p, *buffers, *options[operation])
    return signature(_address_of(capsule, _name_of(capsule)))


def geometry(
    batch: int, channels: int, channels_last: int, rounding: int, axes: Sequence[Sequence[int]]
) -> np.ndarray:
    """A `conv_ops_geometry`. An axis is its size, kernel, stride, dilation, before and after."""
    fields = [field for axis in axes for field in axis]
    return np.array([batch, channels, channels_last, rounding, len(axes), *fields], np.int64)
