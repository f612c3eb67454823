"""One differentiable way to run a request on tensors.

It goes through the operators `conv_ops::run` and `conv_ops::run_with_indices`, so that tracing,
transforms and tensor subclasses all see it. A call that the dispatcher would pass to autograd and
nothing else goes round them, which costs a quarter as much.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from operator import or_
from typing import Any

import numpy as np
import torch
from torch import _C, Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from ..._plugins import registry
from ..._request import Request
from ..._transforms import batching, gradients, linear
from ..._transforms.framework import Framework
from ..._transforms.memo import per_request
from .encoding import decode, encode
from .kernels import compute, empty_outputs
from .views import torch_dtype

_Compute = Callable[[Request, Sequence[Tensor], str | None], Sequence[Tensor]]


def _keys_other_than(*names: str) -> int:
    sets = (_C.DispatchKeySet(getattr(_C.DispatchKey, name)).raw_repr() for name in names)
    return ~reduce(or_, sets)


_SPECIAL_KEYS = _keys_other_than(
    *("BackendSelect", "ADInplaceOrView"),
    *(key + device for key in ("", "Autograd", "Autocast") for device in ("CPU", "CUDA")),
)


def are_plain(tensors: Sequence[Tensor]) -> bool:
    """Whether `tensors` hold their values as they are, and only autograd is watching."""
    keys = _C._dispatch_tls_local_include_set().raw_repr()
    for tensor in tensors:
        keys |= _C._dispatch_keys(tensor).raw_repr()
    in_forward_mode = forward_ad._current_level >= 0
    return not (keys & _SPECIAL_KEYS or in_forward_mode or _C._has_torch_function(tensors))


def need_gradients(tensors: Sequence[Tensor]) -> bool:
    """Whether autograd would record an operation on `tensors`."""
    for tensor in tensors:
        if tensor.requires_grad:
            return _C.is_grad_enabled()
    return False


def run(request: Request, tensors: Sequence[Tensor], backend: str | None) -> Sequence[Tensor]:
    """Return the outputs of `request`. `tensors` have its shapes, but maybe not its dtypes."""
    tensors = list(map(_converted, tensors, _input_dtypes(request)))
    if not are_plain(tensors):
        return _call_operator(request, tensors, backend)
    if need_gradients(tensors):
        return _apply((compute, request, registry.resolve(backend), True), *tensors)
    return compute(request, tensors, registry.resolve(backend))


@per_request
def _input_dtypes(request: Request) -> list[torch.dtype]:
    return [torch_dtype(operand.dtype) for operand in request.inputs]


def _converted(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    if tensor.dtype is dtype:
        return tensor
    return (tensor.real if tensor.is_complex() and not dtype.is_complex else tensor).to(dtype)


def _conjugate(tensor: Tensor) -> Tensor:
    return tensor.conj().resolve_conj() if tensor.is_complex() else tensor


class _Torch(Framework):
    xp = torch

    def __init__(self, device: torch.device, backend: str | None) -> None:
        self.device, self.backend = device, backend

    def run(self, request: Request, *arrays: Tensor) -> Sequence[Tensor]:
        return run(request, arrays, self.backend)

    def run_adjoint(self, request: Request, array: Tensor, fixed: Tensor) -> Tensor:
        return linear.adjoint(self, request, (None, fixed), 0, array)

    def run_each(self, request: Request, arrays: Sequence[Any], mapped: Sequence[bool]) -> Tensor:
        count, (output,) = len(arrays[list(mapped).index(True)]), request.outputs
        if count == 0:
            return self.ones((0, *output.shape), output.dtype) * sum(a.sum() for a in arrays)
        parts = [a.unbind() if m else [a] * count for a, m in zip(arrays, mapped, strict=True)]
        return torch.stack([self.run(request, *entry)[0] for entry in zip(*parts, strict=True)])

    def astype(self, array: Tensor, dtype: np.dtype) -> Tensor:
        return _converted(array, torch_dtype(dtype))

    def ones(self, shape: tuple[int, ...], dtype: np.dtype) -> Tensor:
        return torch.ones(shape, dtype=torch_dtype(dtype), device=self.device)

    def arange(self, size: int) -> Tensor:
        return torch.arange(size, device=self.device)

    def take(self, array: Tensor, indices: Tensor, axis: int) -> Tensor:
        return array.gather(axis, indices)


_framework = cache(_Torch)


def _not_compiled(function: Callable[..., Any]) -> Any:
    """Keep Dynamo out of a function that torch may call from within compiled code.

    `torch.compiler.disable` does the same, but takes a second to import and slows every call.
    """
    frames = _C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


class ConvOps(torch.autograd.Function):
    """Records a request. The first argument says what to run, and whether `backward` may follow."""

    @staticmethod
    def forward(
        ctx: Any, job: tuple[_Compute, Request, str | None, bool], *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        below, request, backend, reverse = job
        ctx.request, ctx.backend = request, backend
        ctx.set_materialize_grads(False)
        ctx.save_for_forward(*tensors)
        if not reverse:
            return tuple(below(request, tensors, backend))
        gradients.refuse_rounding(request)
        values, *indices = below(gradients.recording(request), tensors, backend)
        kept: list[Tensor | None] = [None] * len(tensors)
        for slot, tensor in enumerate(tensors):
            for read in gradients.reads(request, slot) if tensor.requires_grad else ():
                kept[read] = tensors[read]
        ctx.save_for_backward(*kept, indices[0] if indices else None)
        return (values, *indices) if request.indices else (values,)

    @staticmethod
    @_not_compiled
    def backward(ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        *kept, indices = ctx.saved_tensors
        point = gradients.Point(_framework(grad.device, ctx.backend), ctx.request, kept, indices)
        results: list[Tensor | None] = []
        for slot, wanted in enumerate(ctx.needs_input_grad, -1):
            # Torch's gradient is the conjugate of the cotangent.
            found = gradients.pull_back(point, slot, _conjugate(grad)) if wanted else None
            results.append(found if found is None else _conjugate(found))
        return tuple(results)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        # Torch turns forward mode off here, which would make an outer jvp's tangents zero.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = [forward_ad.unpack_dual(t, level=0).primal for t in ctx.saved_tensors]
            ops = _framework(primals[0].device, ctx.backend)
            tangent = gradients.push_forward(gradients.Point(ops, ctx.request, primals), tangents)
        return (tangent, None) if ctx.request.indices else (tangent,)


# Function.apply hands torch.func transforms to a wrapper. An operator's kernel sees one at a time.
_apply: Any = super(torch.autograd.Function, ConvOps).apply


def _call_operator(
    request: Request, tensors: Sequence[Tensor], backend: str | None
) -> Sequence[Tensor]:
    arguments = (*(*tensors, None, None)[:3], *encode(request), backend)
    if request.indices:
        return torch.ops.conv_ops.run_with_indices.default(*arguments)
    return (torch.ops.conv_ops.run.default(*arguments),)


def _kernel(function: _Compute) -> Callable[..., Any]:
    """Give `function` the operators' signature."""

    @_not_compiled
    def kernel(*arguments: Any) -> Any:
        *slots, sizes, options, backend = arguments
        request = decode(sizes, options)
        outputs = function(request, slots[: len(request.inputs)], backend)
        return tuple(outputs) if request.indices else outputs[0]

    return kernel


def _checked_compute(
    request: Request, tensors: Sequence[Tensor], backend: str | None
) -> Sequence[Tensor]:
    # A recorded graph can be given any tensors, and the kernels trust what they are told.
    for tensor, (role, shape, dtype) in zip(tensors, request.inputs, strict=True):
        wanted = (shape, torch_dtype(dtype), tensors[0].device)
        if (found := (tuple(tensor.shape), tensor.dtype, tensor.device)) != wanted:
            raise ValueError(
                f"{request.operation} was traced for {role} of shape, dtype and device {wanted}, "
                f"but got {found}; trace it again, or use torch.export with dynamic shapes"
            )
    return compute(request, tensors, registry.resolve(backend))


def _record(request: Request, tensors: Sequence[Tensor], backend: str | None) -> Sequence[Tensor]:
    below = partial(_below_autograd, _C.is_grad_enabled(), _C._is_fwd_grad_enabled())
    with enable_single_level_autograd_function():
        return _apply((below, request, backend, need_gradients(tensors)), *tensors)


def _below_autograd(
    reverse: bool, forward: bool, request: Request, tensors: Sequence[Tensor], backend: str | None
) -> Sequence[Tensor]:
    # A Function runs with both modes off, but outer torch.func transforms have yet to see the call.
    with (
        torch.set_grad_enabled(reverse),
        forward_ad._set_fwd_grad_enabled(forward),
        _C._AutoDispatchBelowAutograd(),
    ):
        return _call_operator(request, tensors, backend)


def _mapped(_: Any, axes: Sequence[int | None], *arguments: Any) -> tuple[Any, Any]:
    *slots, sizes, options, backend = arguments
    request, ops = decode(sizes, options), _framework(slots[0].device, backend)
    count = len(request.inputs)
    outputs, out_axes = batching.run_mapped(ops, request, slots[:count], axes[:count])
    return (tuple(outputs), tuple(out_axes)) if request.indices else (outputs[0], out_axes[0])


def _register(name: str, results: str) -> None:
    _LIBRARY.define(
        f"{name}(Tensor first, Tensor? second, Tensor? third, SymInt[] sizes, str options, "
        f"str? backend) -> {results}",
        tags=(
            torch.Tag.pt2_compliant_tag,
            torch.Tag.needs_exact_strides,
            torch.Tag.cudagraph_unsafe,
        ),
    )
    for device in ("CPU", "CUDA"):
        _LIBRARY.impl(name, _kernel(_checked_compute), device)
    _LIBRARY.impl(name, _kernel(_record), "Autograd")
    fake = _kernel(lambda request, tensors, _: empty_outputs(request, tensors))
    torch.library.register_fake(f"conv_ops::{name}", fake, lib=_LIBRARY)
    torch.library.register_vmap(f"conv_ops::{name}", _mapped, lib=_LIBRARY)


_LIBRARY = torch.library.Library("conv_ops", "DEF")
_register("run", "Tensor")
_register("run_with_indices", "(Tensor, Tensor)")
