"""cuDNN's own pooling, through ctypes, since neither torch nor CuPy calls it."""

import ctypes
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from ..problem import Problem

_MODES = {"max_pool": 0, "avg_pool": 2}  # 2 leaves the padding out of an average.
_DATA_TYPES = {"float32": 0, "float16": 2}
_PROPAGATE_NAN = 1


def pooling(problem: Problem, x: Any, cupy: Any) -> Callable[[], Any] | None:
    """Return a call that pools the CuPy array `x`, if cuDNN has this pool."""
    if problem.operation not in _MODES or problem.rank != 2 or problem.options:
        return None
    handle, window = _created(""), _created("PoolingDescriptor")
    geometry = (*problem.kernel, *problem.padding, *problem.stride)
    _call("SetPooling2dDescriptor", window, _MODES[problem.operation], _PROPAGATE_NAN, *geometry)
    image, pooled = _tensor(problem, problem.size), _tensor(problem, problem.windows)
    one, zero = (ctypes.byref(ctypes.c_float(factor)) for factor in (1, 0))
    source = (one, image, ctypes.c_void_p(x.data.ptr))

    def run() -> Any:
        y = cupy.empty(problem.pooled_shape, x.dtype)
        _call("PoolingForward", handle, window, *source, zero, pooled, ctypes.c_void_p(y.data.ptr))
        return y

    return run


@cache
def library() -> ctypes.CDLL:
    """Return cuDNN, or raise RuntimeError."""
    return ctypes.CDLL(import_module("cuda.pathfinder").load_nvidia_dynamic_lib("cudnn").abs_path)


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), f"cudnn{name}")(*arguments):
        raise RuntimeError(f"cudnn{name} failed with status {status}")


def _created(kind: str) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    _call(f"Create{kind}", ctypes.byref(handle))
    return handle


def _tensor(problem: Problem, spatial: tuple[int, ...]) -> ctypes.c_void_p:
    tensor, form = _created("TensorDescriptor"), (problem.channels_last, _DATA_TYPES[problem.dtype])
    _call("SetTensor4dDescriptor", tensor, *form, problem.batch, problem.channels, *spatial)
    return tensor
