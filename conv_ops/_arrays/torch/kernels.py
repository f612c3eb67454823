"""Run a request on the values of real tensors, with no thought of gradients."""

import ctypes
import math
from collections.abc import Callable, Sequence

import torch
from numpy import ndarray
from torch import Tensor

from ..._composed import kernel_for
from ..._execute import allocate, execute, is_supported
from ..._limits import memory_limit
from ..._plugins import registry
from ..._plugins.memory import HOST
from ..._request import Operand, Request
from ..._transforms.memo import per_request
from .views import memory_of, torch_dtype, view


def compute(request: Request, tensors: Sequence[Tensor], backend: str | None) -> list[Tensor]:
    """Return the outputs of `request` for `tensors`, which have its shapes and dtypes."""
    stored = _as_stored(request, tensors)
    if tensors[0].is_cpu and (direct := _direct_call(request, stored is not request, backend)):
        if (outputs := direct(tensors)) is not None:
            return outputs
    memory, outputs = memory_of(tensors[0]), empty_outputs(request, tensors)
    if not is_supported(stored, memory, backend):
        stored = request
    pairs = zip((*tensors, *outputs), (*request.inputs, *request.outputs), strict=True)
    moved = [tensor.permute(_axis_order(request, stored, operand)) for tensor, operand in pairs]
    inputs = [view(tensor.contiguous(), memory) for tensor in moved[: len(tensors)]]
    with memory.scope(tensors[0]):
        execute(stored, inputs, memory, backend, [view(t, memory) for t in moved[len(tensors) :]])
    return outputs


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
    slot, order = _leading_input(request)
    if not order or (tensor := tensors[slot]).is_contiguous():
        return request
    return _swapped(request) if tensor.permute(order).is_contiguous() else request


@per_request
def _swapped(request: Request) -> Request:
    return request.replace(channels_last=not request.channels_last)


@per_request
def _leading_input(request: Request) -> tuple[int, list[int]]:
    """Return the input whose memory format the results follow, and its axes in the other one."""
    # A gradient comes first and often has no format of its own; what the forward pool kept has.
    for slot, operand in reversed(list(enumerate(request.inputs))):
        if operand.role in ("image", "indices", "pooled", "convolved"):
            return slot, _axis_order(request, _swapped(request), operand)
    return 0, []


def _axis_order(request: Request, stored: Request, operand: Operand) -> list[int]:
    """Return the permutation that turns an operand of `request` into that of `stored`."""
    groups = request.groups_of(operand.role)
    owners = [group for group, sizes in groups.items() for _ in sizes]
    places = list(stored.groups_of(operand.role))
    return sorted(range(len(owners)), key=lambda axis: places.index(owners[axis]))


def _strides(request: Request, stored: Request, operand: Operand) -> tuple[int, ...]:
    strides = stored.strides_of(operand.role)
    return sum((strides[group] for group in request.groups_of(operand.role)), ())


@per_request
def _direct_call(
    request: Request, swapped: bool, backend: str | None
) -> Callable[[Sequence[Tensor]], list[Tensor] | None] | None:
    """Return a function that hands host tensors straight to the kernel, if there can be one."""
    stored = _swapped(request) if swapped else request
    if request.outputs[0].nbytes > memory_limit():
        allocate(request, request.outputs[0], HOST)
    on_host = backend is None or registry.named(backend).memory is HOST
    operands = (*stored.inputs, *stored.outputs)
    if not (on_host and all(o.nbytes for o in operands) and is_supported(stored, HOST, backend)):
        return None
    kernel, cpu = kernel_for(stored, HOST, backend), torch.device("cpu")
    orders = [_axis_order(request, stored, operand) for operand in request.inputs]
    results = [
        (o.shape, _strides(request, stored, o), torch_dtype(o.dtype)) for o in request.outputs
    ]
    buffers = [(o.shape, o.dtype, (ctypes.c_char * o.nbytes).from_address) for o in operands]
    alignment = math.lcm(*(operand.dtype.alignment for operand in request.inputs))

    def call(tensors: Sequence[Tensor]) -> list[Tensor] | None:
        held, outputs, arrays = [], [], []
        for tensor, order in zip(tensors, orders, strict=True):
            tensor = (tensor.permute(order) if swapped else tensor).contiguous()
            if tensor.data_ptr() % alignment:
                return None
            held.append(tensor)
        for shape, strides, dtype in results:
            outputs.append(torch.empty_strided(shape, strides, dtype=dtype, device=cpu))
        for tensor, (shape, item, at) in zip(held + outputs, buffers, strict=True):
            buffer = at(tensor.data_ptr())
            buffer.owner = tensor  # type: ignore[attr-defined]
            arrays.append(ndarray(shape, item, buffer))
        kernel(*arrays)
        return outputs

    return call
