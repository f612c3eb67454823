"""Run a request on the values of real tensors, with no thought of gradients."""

import ctypes
from collections.abc import Callable, Sequence
from operator import mod
from typing import Any, TypeAlias

import torch
from numpy import ndarray
from torch import Tensor

from ..._addressed import AddressedKernel
from ..._composed import kernel_for
from ..._execute import allocate, execute, is_supported
from ..._limits import memory_limit
from ..._planning.frame import Plan
from ..._plugins import registry
from ..._plugins.memory import HOST, Memory
from ..._request import Operand, Request
from ..._transforms.memo import per_request
from ..pages import large_outputs, prefer_huge_pages
from .views import memory_of, torch_dtype, view

DirectCall: TypeAlias = Callable[[Sequence[Tensor]], list[Tensor] | None]


def compute(request: Request, tensors: Sequence[Tensor], backend: str | None) -> list[Tensor]:
    """Return the outputs of `request` for `tensors`, which have its shapes and dtypes."""
    stored, memory = _as_stored(request, tensors), memory_of(tensors[0])
    if direct := _direct_call(request, stored is not request, backend, memory, tensors[0].device):
        moved = tensors if stored is request else map(Tensor.permute, tensors, _orders(request))
        if outputs := direct([tensor.contiguous() for tensor in moved]):
            return outputs
    outputs = empty_outputs(request, tensors)
    both = [*tensors, *outputs]
    if stored is not request and is_supported(stored, memory, backend):
        request, both = stored, list(map(Tensor.permute, both, _orders(request)))
    with memory.scope(tensors[0]):
        inputs = [view(tensor.contiguous(), memory) for tensor in both[: len(tensors)]]
        execute(request, inputs, memory, backend, [view(t, memory) for t in both[len(tensors) :]])
    return outputs


def repeater(plan: Plan, tensors: Sequence[Tensor], backend: str | None) -> DirectCall | None:
    """Return a function that runs `plan` on tensors laid out as these, if one kernel can."""
    request, *later = plan.steps
    pairs = list(zip(tensors, request.inputs, strict=True))
    if later or any(tensor.dtype != torch_dtype(want.dtype) for tensor, want in pairs):
        return None
    place = (backend, memory_of(tensors[0]), tensors[0].device)
    if all(map(Tensor.is_contiguous, tensors)):
        return _direct_call(request, False, *place, plan.shapes)
    shapes = [operand.shape for operand in (*request.inputs, *request.outputs)]
    if shapes != [*(tensor.shape for tensor in tensors), *plan.shapes]:
        return None
    swapped = _as_stored(request, tensors) is not request
    is_dense = all(map(Tensor.is_contiguous, map(Tensor.permute, tensors, _orders(request))))
    return _direct_call(request, True, *place) if swapped and is_dense else None


def empty_outputs(request: Request, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Return new outputs, with the strides that `compute` gives them."""
    stored = _as_stored(request, tensors)
    return [
        torch.empty_strided(
            operand.shape,
            _strides(request, stored, operand),
            dtype=torch_dtype(operand.dtype),
            device=tensors[0].device,
        )
        for operand in request.outputs
    ]


def _as_stored(request: Request, tensors: Sequence[Tensor]) -> Request:
    """Return `request` with its channel where the memory has it, as in torch's channels-last."""
    # A gradient comes first and often has no format of its own; what the forward pool kept has.
    for slot in range(len(tensors) - 1, -1, -1):
        if request.inputs[slot].role in ("image", "indices", "pooled", "convolved"):
            if (tensor := tensors[slot]).is_contiguous():
                return request
            is_swapped = tensor.permute(_orders(request)[slot]).is_contiguous()
            return _swapped(request) if is_swapped else request
    return request


@per_request
def _swapped(request: Request) -> Request:
    return request.replace(channels_last=not request.channels_last)


@per_request
def _orders(request: Request) -> list[list[int]]:
    """Return the permutation that takes each input and output to the other channel position."""

    def order(role: str) -> list[int]:
        owners = [group for group, sizes in request.groups_of(role).items() for _ in sizes]
        places = list(_swapped(request).groups_of(role))
        return sorted(range(len(owners)), key=lambda axis: places.index(owners[axis]))

    return [order(operand.role) for operand in (*request.inputs, *request.outputs)]


def _strides(request: Request, stored: Request, operand: Operand) -> tuple[int, ...]:
    strides = stored.strides_of(operand.role)
    return sum((strides[group] for group in request.groups_of(operand.role)), ())


@per_request
def _direct_call(
    request: Request,
    swapped: bool,
    backend: str | None,
    memory: Memory,
    device: torch.device,
    shapes: Any = None,
) -> DirectCall | None:
    """Return a function that hands the memory of tensors straight to the kernel, if any can.

    The tensors are dense, with the channel in the other position if `swapped`. The results take
    the contiguous `shapes`, if given. The function returns None for a tensor that is not aligned.
    """
    stored = _swapped(request) if swapped else request
    if memory is HOST and request.outputs[0].nbytes > memory_limit():
        allocate(request, request.outputs[0], HOST)
    stays = backend is None or registry.named(backend).memory is memory
    operands = (*stored.inputs, *stored.outputs)
    if not (stays and all(o.nbytes for o in operands) and is_supported(stored, memory, backend)):
        return None
    kernel, empty = kernel_for(stored, memory, backend), torch.empty_strided
    queue, index = getattr(kernel, "queue", None), device.index
    if device.type != "cpu" and not queue:
        return None
    if shapes:
        layouts = [(shape, torch.empty(shape, device="meta").stride()) for shape in shapes]
    else:
        layouts = [(o.shape, _strides(request, stored, o)) for o in request.outputs]
    results = [(*at, torch_dtype(o.dtype)) for at, o in zip(layouts, request.outputs, strict=True)]
    alignments = [operand.dtype.alignment for operand in operands]
    large = large_outputs(request) if memory is HOST else []

    def call(tensors: Sequence[Tensor]) -> list[Tensor] | None:
        outputs = [empty(size, steps, dtype=kind, device=device) for size, steps, kind in results]
        for number, size in large:
            prefer_huge_pages(outputs[number].data_ptr(), size)
        both = (*tensors, *outputs)
        addresses = list(map(Tensor.data_ptr, both))
        if any(map(mod, addresses, alignments)):
            return None
        if isinstance(kernel, AddressedKernel):
            kernel.at(addresses)
        elif memory is HOST:
            kernel(*map(_array_at, addresses, operands, both))
        elif queue:
            queue(addresses, index, torch._C._cuda_getCurrentRawStream(index))
        return outputs

    return call


def _array_at(address: int, operand: Operand, owner: Tensor) -> ndarray:
    buffer: Any = (ctypes.c_char * operand.nbytes).from_address(address)
    buffer.owner = owner
    return ndarray(operand.shape, operand.dtype, buffer)
