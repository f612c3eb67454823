"""Convolution, its transpose and its gradients."""

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

from ._arguments import Ints, Padding, PadMode, Rounding
from ._arrays import kind_of
from ._arrays.kind import ArrayKind
from ._dispatch import call
from ._planning import convolution as plans
from ._planning.cache import cached_plan
from ._planning.frame import Planner

#: A planner, its arrays and its options.
_Call: TypeAlias = tuple[Planner, tuple[Any, ...], tuple[Any, ...]]


def conv(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    groups: SupportsIndex = 1,
    pad_mode: PadMode = "constant",
    stride: Ints = 1,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Convolve `x` with `weight`, which is not flipped, and add `bias` to each channel.

    `weight` is `(out, in / groups, *kernel)`, or `(*kernel, in / groups, out)` with
    `channels_last`. Its kernel axes say how many axes of `x` are spatial.

    Examples:
        >>> conv([[1, 2, 4, 8]], [[[-1, 1]]]).tolist()
        [[1.0, 2.0, 4.0]]
    """
    options = (groups, pad_mode, (stride, dilation, padding, rounding), channels_last)
    if bias is None:
        return call(plans.plan_conv, (x, weight), options, out, backend)
    return call(plans.plan_biased_conv, (x, weight, bias), options, out, backend)


def conv_transpose(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    spatial_shape: Sequence[SupportsIndex] | None = None,
    groups: SupportsIndex = 1,
    pad_mode: PadMode = "constant",
    stride: Ints = 1,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Apply the adjoint of `conv` with the same `weight` and keywords, and add `bias`.

    `spatial_shape` is the result's. It defaults to `n * stride` under same padding, and
    otherwise to `input_size`.

    Examples:
        >>> conv_transpose([[1, 2]], [[[1, 10]]], stride=2).tolist()
        [[1.0, 10.0, 2.0, 20.0]]
    """
    geometry = (stride, dilation, padding, rounding)
    options = (spatial_shape, groups, pad_mode, geometry, channels_last)
    if bias is None:
        return call(plans.plan_conv_transpose, (x, weight), options, out, backend)
    return call(plans.plan_biased_conv_transpose, (x, weight, bias), options, out, backend)


def conv_backward(
    grad: Any,
    x: Any,
    weight: Any,
    *,
    groups: SupportsIndex = 1,
    pad_mode: PadMode = "constant",
    stride: Ints = 1,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: tuple[Any, Any, Any] | None = None,
    backend: str | None = None,
) -> tuple[Any, Any, Any]:
    """Return the gradients of `conv` for `x`, `weight` and the bias, given that of its result.

    Examples:
        >>> [part.tolist() for part in conv_backward([[1, 1]], [[1, 2, 4]], [[[-1, 1]]])]
        [[[-1.0, 0.0, 1.0]], [[[3.0, 6.0]]], [2.0]]
    """
    options = (groups, pad_mode, (stride, dilation, padding, rounding), channels_last)
    arrays = (grad, x, weight)
    return kind_of(arrays).compose(_three_gradients, arrays, options, out, backend)


def _three_gradients(
    kind: ArrayKind, arrays: Sequence[Any], options: tuple[Any, ...], out: Any, backend: str | None
) -> tuple[Any, Any, Any]:
    grad, x, weight = map(kind.adopt, arrays)
    x_spec, weight_spec = kind.spec(x), kind.spec(weight)
    # As in PyTorch, so that a step against a complex gradient lowers a real loss.
    conjugate_x = x.conj() if x_spec.dtype.kind == "c" else x
    conjugate_weight = weight.conj() if weight_spec.dtype.kind == "c" else weight
    calls: list[_Call] = [
        (plans.plan_x_gradient, (grad, conjugate_weight), (x_spec, *options)),
        (plans.plan_weight_gradient, (grad, conjugate_x), (weight_spec, *options)),
        (plans.plan_bias_gradient, (grad,), (x_spec, weight_spec, *options)),
    ]
    if out is not None:
        _check_outs(kind, calls, [grad, x, weight], out)
    grad_x, grad_weight, grad_bias = (
        call(*one, target, backend) for one, target in zip(calls, out or [None] * 3, strict=True)
    )
    return out or (grad_x, grad_weight, grad_bias)


def _check_outs(kind: ArrayKind, calls: list[_Call], taken: list[Any], out: Any) -> None:
    """Refuse any of the three before the first is written."""
    if not isinstance(out, tuple) or len(out) != len(calls):
        raise TypeError(
            f"out is a {type(out).__name__}, but conv_backward has 3 results; "
            "pass a tuple of arrays for (grad_x, grad_weight, grad_bias)"
        )
    for number, (planner, arrays, options) in enumerate(calls):
        plan = cached_plan(planner, tuple(map(kind.spec, arrays)), options)
        try:
            kind.check_out(plan, taken, out[number])
        except (TypeError, ValueError) as error:
            raise type(error)(f"for out[{number}]: {error}") from None
        taken = [*taken, kind.adopt(out[number])]
