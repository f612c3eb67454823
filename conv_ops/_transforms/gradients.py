"""Each operation's derivative, as a chain of linear maps.

Forward mode applies a chain in order, and reverse mode applies its adjoints backwards. The maps
are themselves differentiable, which gives the higher derivatives.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _dtypes as dtypes
from .._request import Request
from . import linear
from .framework import Framework
from .linear import (
    Linear,
    adjoint_of,
    casting,
    diagonal,
    keeping,
    running,
    scaling,
    spreading,
    widened,
)
from .memo import per_request

_EXTREMES = ("max_pool", "min_pool")
Chain: TypeAlias = Sequence[Linear]


class Point(NamedTuple):
    """Where a derivative is taken. Of the `arrays`, only those that `reads` names are needed."""

    ops: Framework
    request: Request
    arrays: Sequence[Any]
    #: Those of a max or min pool, if it made them.
    indices: Any = None


def push_forward(point: Point, tangents: Sequence[Any]) -> Any:
    """Return the tangent of the first output. None is a zero tangent; some other must be given."""
    terms = []
    for slot, tangent in enumerate(tangents):
        if tangent is not None:
            for step in _chain(point, slot):
                tangent = step.forward(tangent)
            terms.append(tangent)
    return point.ops.astype(sum(terms[1:], terms[0]), point.request.result_dtype)


def pull_back(point: Point, slot: int, cotangent: Any) -> Any:
    """Return the unconjugated cotangent of input `slot`, given that of the first output."""
    for step in reversed(_chain(point, slot)):
        cotangent = step.adjoint(cotangent)
    return point.ops.astype(cotangent, point.request.inputs[slot].dtype)


@per_request
def recording(request: Request) -> Request:
    """Return the form of `request` to run when its derivative will be wanted."""
    return request.replace(indices=True) if request.operation in _EXTREMES else request


def reads(request: Request, slot: int) -> tuple[int, ...]:
    """Return which inputs the derivative for input `slot` depends on, given `recording`'s indices.

    It depends on its own input only if the request is not linear in that.
    """
    operation, role = request.operation, request.inputs[slot].role
    if operation.startswith("conv"):
        return () if role == "bias" else (1 - slot,)
    if operation in _EXTREMES:
        return ()
    if slot or operation == "lp_pool" or request.omit_nan or request.reduce == "max":
        return tuple(range(len(request.inputs)))
    return tuple(range(1, len(request.inputs)))


def is_linear(request: Request, slot: int) -> bool:
    """Whether `request` is a linear function of its input `slot`."""
    is_affine = request.bias or request.pad_value
    has_rule = request.operation in _RULES and request.operation not in _EXTREMES
    return has_rule and not is_affine and slot not in reads(request, slot)


def refuse_rounding(request: Request) -> None:
    """Refuse to differentiate into integers, where a framework would take the gradient as 0."""
    if dtypes.is_integer(request.result_dtype):
        raise NotImplementedError(
            f"{request.operation} with dtype={request.result_dtype.name!r} has no derivative; "
            "pass a floating-point dtype, or detach x from differentiation"
        )


def _chain(point: Point, slot: int) -> Chain:
    refuse_rounding(point.request)
    if (rule := _RULES.get(point.request.operation)) is None:
        raise NotImplementedError(
            f"{point.request.operation} has no derivative; detach x from differentiation, "
            "or take the windows with im2col and reduce them in the framework"
        )
    return rule(point, slot)


@per_request
def _linear_part(request: Request) -> Request:
    dtype = dtypes.common_dtype(request.dtype, request.result_dtype)
    return request.replace(dtype=dtype, result_dtype=dtype, pad_value=b"", bias=False)


@per_request
def _pool_gradient(request: Request) -> Request:
    if request.operation in _EXTREMES:
        return request.related("max_pool_backward", trusted_indices=True)
    return linear.real(request).related("lp_pool_backward", p=request.p)


def _linear(point: Point, slot: int) -> Chain:
    return [running(point.ops, _linear_part(point.request), point.arrays[:2], slot)]


def _convolution(point: Point, slot: int) -> Chain:
    request = point.request
    if request.inputs[slot].role != "bias":
        return _linear(point, slot)
    return [spreading(point.ops, widened(request), request.outputs[0].role, "c")]


def _extreme(point: Point, slot: int) -> Chain:
    ops, request, arrays, indices = point
    if indices is None:
        _, indices = ops.run(recording(request), *arrays)
    return [adjoint_of(ops, _pool_gradient(request), indices)]


def _total(point: Point, slot: int) -> Chain:
    ops, request, (x,), _ = point
    if not request.omit_nan:
        return _linear(point, slot)
    missing, wide = ops.xp.isnan(x), widened(request)
    if request.operation == "sum_pool" or request.divisor not in ("valid", "padded"):
        return [keeping(ops, ~missing), running(ops, wide.replace(omit_nan=False))]
    total = wide.related("sum_pool")
    counts = linear.divisors(ops, request) - ops.run(linear.real(total), missing)[0]
    return [keeping(ops, ~missing), running(ops, total), _dividing(ops, counts)]


def _norm(point: Point, slot: int) -> Chain:
    ops, request, (x,), _ = point
    xp, chain = ops.xp, []
    if request.omit_nan:
        chain.append(keeping(ops, ~xp.isnan(x)))
        x = chain[0].forward(x)
    if request.dtype.kind == "c":
        direction = x.conj() / xp.where(x == 0, 1, xp.abs(x))
        chain += [scaling(direction), casting(ops, request.dtype, request.result_dtype)]
        x = xp.abs(x)
    return [*chain, adjoint_of(ops, _pool_gradient(request), x)]


def _norm_gradient(point: Point, slot: int) -> Chain:
    ops, request, (grad, x), _ = point
    if request.dtype.kind == "c":
        raise NotImplementedError(
            "lp_pool_backward has no derivative for complex x; differentiate lp_pool twice instead"
        )
    if slot == 0:
        return _linear(point, slot)
    if request.p == math.inf:
        return [keeping(ops, ops.ones((), np.dtype(bool)) == 0)]
    p, norms = request.p, linear.Norms(ops, request, x)
    # At a zero tap the second derivative is 1 / norm for p = 2, 0 above that, and undefined below.
    smooth = norms.nonzero.any(norms.tap_axes) if p == 2 else norms.nonzero
    curvature = ops.xp.where(smooth, norms.ratios ** (p - 2), 0)

    def hessian(taps: Any) -> Any:
        along = (norms.slopes * taps).sum(norms.tap_axes)
        return (curvature * taps - norms.slopes * along) * (grad / norms.norms * (p - 1))

    return [norms.unfold, diagonal(hessian), Linear(*reversed(norms.unfold))]


def _merge(point: Point, slot: int) -> Chain:
    ops, request, arrays, _ = point
    if request.reduce == "sum":
        return _linear(point, slot)
    wide, cols = widened(request), arrays[0]
    total = wide.replace(reduce="sum", weights=False)
    fold = running(ops, total)
    if request.reduce == "max":
        # Ties share the gradient: overlapping windows of one image all hold the same value.
        wins = (cols == fold.adjoint(ops.run(request, cols)[0])) | ops.xp.isnan(cols)
        return [keeping(ops, wins), fold, _dividing(ops, fold.forward(wins))]
    plane = linear.real(total).replace(batch=1, channels=1)
    weights = arrays[1] if request.weights else ops.ones(request.window.kernel, plane.dtype)
    spread = spreading(ops, plane, "columns", "k").forward(weights)
    mean = [fold, _dividing(ops, ops.run(plane, spread)[0])]
    if slot == 0:
        return [scaling(spread), *mean] if request.weights else mean
    # Padding takes no part in the mean, whatever the columns hold there.
    is_data = running(ops, plane).adjoint(ops.ones(plane.outputs[0].shape, plane.dtype)) != 0
    deviations = ops.xp.where(is_data, cols - fold.adjoint(ops.run(wide, *arrays)[0]), 0)
    return [spreading(ops, linear.real(total), "columns", "k"), scaling(deviations), *mean]


def _dividing(ops: Framework, counts: Any) -> Linear:
    """Return the map that divides by `counts`, and gives 0 where they are 0."""
    empty = counts == 0
    divisor = ops.xp.where(empty, 1, counts)
    return diagonal(lambda array: ops.xp.where(empty, 0, array / divisor))


_RULES: dict[str, Callable[[Point, int], Chain]] = {
    **dict.fromkeys(("im2col", "avg_pool_backward", "max_pool_backward", "max_unpool"), _linear),
    **dict.fromkeys(("conv", "conv_transpose", "conv_weight_backward"), _convolution),
    **dict.fromkeys(_EXTREMES, _extreme),
    **dict.fromkeys(("sum_pool", "avg_pool"), _total),
    "lp_pool": _norm,
    "lp_pool_backward": _norm_gradient,
    "col2im": _merge,
}
