"""Convolution, its transpose and its gradients."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

from ._arguments import Ints, Padding, PadMode, Rounding
from ._arrays import kind_of
from ._arrays.kind import ArrayKind
from ._dispatch import call
from ._planning import convolution as plans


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
    x = x.conj() if x_spec.dtype.kind == "c" else x
    weight = weight.conj() if weight_spec.dtype.kind == "c" else weight
    outs = (None, None, None) if out is None else out
    return (
        call(plans.plan_x_gradient, (grad, weight), (x_spec, *options), outs[0], backend),
        call(plans.plan_weight_gradient, (grad, x), (weight_spec, *options), outs[1], backend),
        call(plans.plan_bias_gradient, (grad,), (x_spec, weight_spec, *options), outs[2], backend),
    )
