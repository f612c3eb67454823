"""Run one request on arrays that are really in memory: choose, allocate, and call the kernel."""

from collections.abc import Sequence
from typing import Any

from ._composed import kernel_for, run_kernel
from ._plugins import registry
from ._plugins.backend import BackendError, Kernel
from ._plugins.memory import HOST, Memory
from ._request import Operand, Request

_HAS_CHANNEL_POSITION = ("image", "mask", "pooled", "indices")


def execute(
    request: Request,
    arrays: Sequence[Any],
    memory: Memory = HOST,
    backend: str | None = None,
    out: Sequence[Any] | None = None,
) -> tuple[Any, ...]:
    """Return the outputs of `request` for `arrays`, which live in `memory`.

    `arrays` have the shapes of `request.inputs`, with any strides and any dtype that converts.
    `out`, if given, has the shapes and dtypes of `request.outputs`, and is what is returned.
    """
    target = memory if backend is None else registry.named(backend).memory
    if target.device != memory.device:
        results = _on_another_device(request, arrays, memory, target, backend)
    else:
        with memory.scope(arrays[0]):
            if _is_transposed(request, arrays[0], memory):
                results = _in_other_channel_position(request, arrays, memory, backend, out)
            else:
                results = _run_kernel(request, arrays, memory, backend, out)
    if out is None:
        return results
    with memory.scope(arrays[0]):
        for destination, result in zip(out, results, strict=True):
            if destination is not result:
                memory.copy(destination, result)
    return tuple(out)


def needs_only_kernels(
    steps: Sequence[Request], arrays: Sequence[Any], memory: Memory, backend: str | None
) -> bool:
    """Whether `chained_kernel` can take `arrays` as they are, with no copy to or from `memory`."""
    pairs = zip(arrays, steps[0].inputs, strict=True)
    return (
        (backend is None or registry.named(backend).memory is memory)
        and all(step.outputs[0].nbytes for step in steps)
        and all(array.dtype == want.dtype and memory.is_dense(array) for array, want in pairs)
    )


def chained_kernel(steps: Sequence[Request], memory: Memory, backend: str | None) -> Kernel:
    """Return one kernel for `steps`, each of which takes the one result of the one before."""
    *earlier, last = steps
    finish = kernel_for(last, memory, backend)
    if not earlier:
        return finish
    start, before = chained_kernel(earlier, memory, backend), earlier[-1]
    count, (made,), (taken,) = len(steps[0].inputs), before.outputs, last.inputs

    def kernel(*arrays: Any) -> None:
        between = allocate(before, made, memory)
        start(*arrays[:count], between)
        finish(between.reshape(taken.shape), *arrays[count:])

    return kernel


def allocate(request: Request, operand: Operand, memory: Memory) -> Any:
    """Return a new array for `operand`, or say what to do if it cannot fit."""
    try:
        return memory.empty(operand.shape, operand.dtype)
    except MemoryError:
        raise MemoryError(
            f"{request.operation} needs {operand.nbytes:,} bytes "
            f"({operand.nbytes / 2**30:,.1f} GiB) for an array of shape {operand.shape}, which is "
            "more than is available; use iter_im2col to work through the windows in blocks"
        ) from None


def _run_kernel(
    request: Request,
    arrays: Sequence[Any],
    memory: Memory,
    backend: str | None,
    out: Sequence[Any] | None,
) -> tuple[Any, ...]:
    # A bad index is found while writing, and must leave the caller's array as it was.
    may_fail = request.inputs[-1].role == "indices" and not request.trusted_indices
    if out is None or may_fail or not all(map(memory.is_dense, out)):
        out = [allocate(request, operand, memory) for operand in request.outputs]
    if request.outputs[0].nbytes or (may_fail and request.inputs[0].nbytes):
        run_kernel(request, memory, backend, arrays, out)
    return tuple(out)


def _on_another_device(
    request: Request, arrays: Sequence[Any], memory: Memory, target: Memory, backend: str | None
) -> tuple[Any, ...]:
    if memory.device != HOST.device:
        raise BackendError(
            f"backend={backend!r} runs on device {target.device!r}, but the data is on "
            f"{memory.device!r}; name no backend, or move the data first"
        )
    with target.scope(None):
        if request.outputs[0].nbytes:
            # If the backend declines, it does so before anything is copied.
            kernel_for(request, target, backend)
        pairs = zip(arrays, request.inputs, strict=True)
        uploads = [target.upload(HOST.dense(array, operand.dtype)) for array, operand in pairs]
        return tuple(map(target.download, _run_kernel(request, uploads, target, backend, None)))


def _move_channel(array: Any, role: str, to_last: bool) -> Any:
    if role not in _HAS_CHANNEL_POSITION:
        return array
    last = array.ndim - 1
    return array.transpose((0, *range(2, last + 1), 1) if to_last else (0, last, *range(1, last)))


def _is_transposed(request: Request, array: Any, memory: Memory) -> bool:
    """Whether `array` is a view of dense memory that has its channel in the other position."""
    if memory.is_dense(array) or memory.namespace is None or request.filters:
        return False
    return memory.is_dense(_move_channel(array, request.inputs[0].role, not request.channels_last))


def _in_other_channel_position(
    request: Request,
    arrays: Sequence[Any],
    memory: Memory,
    backend: str | None,
    out: Sequence[Any] | None,
) -> tuple[Any, ...]:
    def moved(arrays: Sequence[Any], operands: Sequence[Operand], to_last: bool) -> list[Any]:
        pairs = zip(arrays, operands, strict=True)
        return [_move_channel(array, operand.role, to_last) for array, operand in pairs]

    swapped = request.replace(channels_last=not request.channels_last)
    if not is_supported(swapped, memory, backend):
        return _run_kernel(request, arrays, memory, backend, out)
    views = out and moved(out, request.outputs, swapped.channels_last)
    inputs = moved(arrays, request.inputs, swapped.channels_last)
    results = _run_kernel(swapped, inputs, memory, backend, views)
    if out and views and results[0] is views[0]:
        return tuple(out)
    return tuple(moved(results, request.outputs, request.channels_last))


def is_supported(request: Request, memory: Memory, backend: str | None) -> bool:
    """Whether a kernel for `request` can be had."""
    try:
        kernel_for(request, memory, backend)
    except BackendError:
        return False
    return True
