"""Operations built once, above the backends, from other requests and array arithmetic."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .._plugins import registry
from .._plugins.backend import Kernel, UnsupportedError
from .._plugins.memory import HOST, Memory
from .._request import Request
from . import complex_parts, convolution, narrowing
from .toolkit import Toolkit


@lru_cache(maxsize=512)
def kernel_for(request: Request, memory: Memory, backend: str | None) -> Kernel:
    """Return the kernel that runs `request` on dense arrays in `memory`."""
    for recipe in (complex_parts, narrowing):
        if recipe.applies(request):
            return partial(recipe.run, _toolkit(request, memory, backend), request)
    if convolution.applies(request) and not _has_kernel(request, memory, backend):
        return _in_blocks(request, memory, backend)
    kernel = registry.choose(request, memory, backend).prepare(request)
    if request.operation == "conv_transpose" and memory is HOST:
        return partial(_transpose, kernel, request, backend)
    return kernel


def run_kernel(
    request: Request, memory: Memory, backend: str | None, arrays: Sequence[Any], out: Sequence[Any]
) -> None:
    """Fill the dense arrays `out` from `arrays`, which may have any strides and dtypes."""
    pairs = list(zip(arrays, request.inputs, strict=True))
    if convolution.applies(request) and memory.namespace is not None:
        images = (pair for pair in pairs if pair[1].role in ("image", "convolved"))
        if not all(array.dtype == want.dtype and memory.is_dense(array) for array, want in images):
            # Converting a block at a time keeps the workspace bounded.
            _in_blocks(request, memory, backend)(*arrays, *out)
            return
    inputs = [memory.dense(array, operand.dtype) for array, operand in pairs]
    kernel_for(request, memory, backend)(*inputs, *out)


@lru_cache(maxsize=512)
def _in_blocks(request: Request, memory: Memory, backend: str | None) -> Kernel:
    tools = _toolkit(request, memory, backend)
    return convolution.Convolution(tools, request, lambda part: _has_kernel(part, memory, backend))


def _transpose(kernel: Kernel, request: Request, backend: str | None, *arrays: Any) -> None:
    """A direct transpose multiplies the weights by padding, which is wrong unless they are finite.

    A weight that is not shows in every cell of its phase, so one cell of each tells.
    """
    kernel(*arrays)
    phases = [slice(axis.stride) for axis in request.window.axes]
    corner = arrays[-1][(0, *phases) if request.channels_last else (0, slice(None), *phases)]
    if not np.isfinite(corner).all() and not np.isfinite(arrays[1]).all():
        convolution.Convolution(_toolkit(request, HOST, backend), request, lambda _: False)(*arrays)


def _has_kernel(request: Request, memory: Memory, backend: str | None) -> bool:
    try:
        registry.choose(request, memory, backend)
    except UnsupportedError:
        return False
    return True


def _toolkit(request: Request, memory: Memory, backend: str | None) -> Toolkit:
    if memory.namespace is None:
        raise UnsupportedError(
            f"{request.operation} from {request.dtype} to {request.result_dtype} needs array "
            f"arithmetic, which device {memory.device!r} lacks; move the data to the host"
        )
    return Toolkit(memory, memory.namespace, lambda part: kernel_for(part, memory, backend))
