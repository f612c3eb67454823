"""Run a request on XLA's own buffers, with no thought of gradients."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from ... import _dtypes as dtypes
from ..._composed import kernel_for
from ..._execute import execute
from ..._plugins import registry
from ..._plugins.memory import HOST, Memory
from ..._request import Operand, Request
from ..device import device_kind
from ..pages import large_outputs, prefer_huge_pages

_Callback = Callable[..., None]


def canonical(dtype: np.dtype) -> np.dtype:
    """Return the dtype that JAX uses for `dtype`: at most 32 bits, unless 64 are enabled."""
    return np.dtype(jax.dtypes.canonicalize_dtype(dtype))


def may_refuse_values(request: Request) -> bool:
    """Whether the kernel can raise over what its arrays hold."""
    checks_indices = request.inputs[-1].role == "indices" and not request.trusted_indices
    return checks_indices or request.checked_range or _may_overflow(request)


def compute_now(request: Request, arrays: Sequence[Any], backend: str | None) -> list[np.ndarray]:
    """Return the outputs for arrays on the CPU, so that an error keeps its type."""
    outputs = [np.empty(o.shape, canonical(o.dtype)) for o in request.outputs]
    _fill(request, list(map(np.asarray, arrays)), outputs, HOST, backend)
    return outputs


def call_on_cpu(*arrays: Any, request: Request, backend: str | None) -> Sequence[Any]:
    """Stage the kernel into a computation on the CPU."""
    results = _result_types(request)
    if not request.outputs[0].nbytes:
        return _staged(_general(request, backend), results, arrays)
    # A backend that declines does so now, and not from inside XLA.
    memory = HOST if backend is None else registry.named(backend).memory
    kernel = kernel_for(request, memory, backend)
    pairs = zip((*arrays, *results), (*request.inputs, *request.outputs), strict=True)
    if memory is not HOST or any(array.dtype != operand.dtype for array, operand in pairs):
        return _staged(_general(request, backend), results, arrays)
    large = large_outputs(request)

    def callback(_: Any, outputs: Sequence[Any], *inputs: Any) -> None:
        for number, size in large:
            prefer_huge_pages(np.asarray(outputs[number]).ctypes.data, size)
        kernel(*map(np.asarray, (*inputs, *outputs)))

    return _staged(callback, results, arrays)


def call_on_cuda(*arrays: Any, request: Request, backend: str | None) -> Sequence[Any]:
    """Stage the kernel into a computation on a CUDA device, on XLA's stream."""

    def callback(context: Any, outputs: Sequence[Any], *inputs: Any) -> None:
        memory = device_kind(inputs[0]).memory  # type: ignore[union-attr]
        cupy: Any = memory.namespace
        stream = SimpleNamespace(__cuda_stream__=lambda: (0, context.stream))
        with memory.scope(inputs[0]), cupy.cuda.Stream.from_external(stream):
            sources, targets = list(map(memory.view, inputs)), list(map(memory.view, outputs))
            _fill(request, sources, targets, memory, backend)

    return _staged(callback, _result_types(request), arrays)


def _result_types(request: Request) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct(o.shape, canonical(o.dtype)) for o in request.outputs]


def _staged(callback: _Callback, results: Any, arrays: Sequence[Any]) -> Sequence[Any]:
    return buffer_callback(callback, results)(*arrays)


def _general(request: Request, backend: str | None) -> _Callback:
    def callback(_: Any, outputs: Sequence[Any], *inputs: Any) -> None:
        _fill(request, list(map(np.asarray, inputs)), list(map(np.asarray, outputs)), HOST, backend)

    return callback


def _fill(
    request: Request,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    memory: Memory,
    backend: str | None,
) -> None:
    """Fill `outputs`, whose dtypes may be narrower than those that the kernel writes."""
    pairs = list(zip(outputs, request.outputs, strict=True))
    wide = [a if a.dtype == o.dtype else memory.empty(o.shape, o.dtype) for a, o in pairs]
    execute(request, inputs, memory, backend, wide)
    for (output, operand), result in zip(pairs, wide, strict=True):
        if output is not result:
            _refuse_overflow(request, operand, result, output.dtype)
            memory.copy(output, result)


def _may_overflow(request: Request) -> bool:
    dtype = request.result_dtype
    return dtypes.is_integer(dtype) and canonical(dtype) != dtype


def _refuse_overflow(request: Request, operand: Operand, result: Any, dtype: np.dtype) -> None:
    if not dtypes.is_integer(dtype) or not result.size:
        return
    lowest, highest = dtypes.extremes(dtype)
    if operand.role == "indices":
        low, high = -1, int(np.prod(request.window.size)) - 1
    else:
        low, high = int(result.min()), int(result.max())
    if low < lowest or high > highest:
        raise OverflowError(
            f"{request.operation} gives values from {low} to {high}, which JAX's {dtype} cannot "
            'hold; call jax.config.update("jax_enable_x64", True), or pass floats'
        )
