"""From pooled arrays back to images: the pools' gradients, and `max_unpool`."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

from ._arguments import Divisor, Ints, Padding, Rounding
from ._dispatch import call
from ._planning.pools import plan_avg_backward, plan_lp_backward, plan_max_backward, plan_unpool


def max_pool_backward(
    grad: Any,
    indices: Any,
    spatial_shape: Sequence[SupportsIndex],
    kernel: Ints,
    *,
    stride: Ints | None = None,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return the gradient of `max_pool` or `min_pool`: `grad`, added up at `indices`.

    Index -1 is skipped; any other outside its window raises `IndexError`.

    Examples:
        >>> max_pool_backward([1.0, 1.0], [1, 1], (3,), 2, stride=1).tolist()
        [0.0, 2.0, 0.0]
    """
    geometry = (stride, dilation, padding, rounding)
    options = (spatial_shape, kernel, geometry, channels_last)
    return call(plan_max_backward, (grad, indices), options, out, backend)


def avg_pool_backward(
    grad: Any,
    spatial_shape: Sequence[SupportsIndex],
    kernel: Ints,
    *,
    divisor: Divisor = "valid",
    stride: Ints | None = None,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return the gradient of `avg_pool`, or with `divisor=1` that of `sum_pool`.

    Examples:
        >>> avg_pool_backward([2.0, 4.0], (4,), 2).tolist()
        [1.0, 1.0, 2.0, 2.0]
    """
    geometry = (stride, dilation, padding, rounding)
    options = (spatial_shape, kernel, divisor, geometry, channels_last)
    return call(plan_avg_backward, (grad,), options, out, backend)


def lp_pool_backward(
    grad: Any,
    x: Any,
    kernel: Ints,
    *,
    p: float = 2,
    stride: Ints | None = None,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return the gradient of `lp_pool` at `x`. It is 0 wherever `x` is 0.

    Examples:
        >>> lp_pool_backward([10.0], [3.0, -4.0], 2).round(6).tolist()
        [6.0, -8.0]
    """
    geometry = (stride, dilation, padding, rounding)
    return call(plan_lp_backward, (grad, x), (kernel, p, geometry, channels_last), out, backend)


def adaptive_max_pool_backward(
    grad: Any,
    indices: Any,
    spatial_shape: Sequence[SupportsIndex],
    *,
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return the gradient of `adaptive_max_pool`.

    Examples:
        >>> adaptive_max_pool_backward([1.0, 2.0], [1, 1], (3,)).tolist()
        [0.0, 3.0, 0.0]
    """
    options = (spatial_shape, None, None, channels_last)
    return call(plan_max_backward, (grad, indices), options, out, backend)


def adaptive_avg_pool_backward(
    grad: Any,
    spatial_shape: Sequence[SupportsIndex],
    *,
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return the gradient of `adaptive_avg_pool`.

    Examples:
        >>> adaptive_avg_pool_backward([2.0, 4.0], (3,)).tolist()
        [1.0, 3.0, 2.0]
    """
    options = (spatial_shape, None, "valid", None, channels_last)
    return call(plan_avg_backward, (grad,), options, out, backend)


def max_unpool(
    values: Any,
    indices: Any,
    spatial_shape: Sequence[SupportsIndex],
    *,
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return zeros with `values` put at `indices`; at a repeated index the last one stays.

    Index -1 is skipped; any other outside the plane raises `IndexError`.

    Examples:
        >>> max_unpool([4, 3], [1, 3], (4,)).tolist()
        [0, 4, 0, 3]
    """
    return call(plan_unpool, (values, indices), (spatial_shape, channels_last), out, backend)
