"""The pools. `stride` defaults to the kernel, and padding takes no part without a `pad_mode`."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

from numpy.typing import DTypeLike

from ._arguments import Divisor, Ints, NanPolicy, Padding, PadMode, Rounding
from ._dispatch import call
from ._planning.pools import plan_adaptive_pool, plan_pool


def max_pool(
    x: Any,
    kernel: Ints,
    *,
    return_indices: bool = False,
    nan_policy: NanPolicy = "propagate",
    pad_mode: PadMode | None = None,
    pad_value: Any = 0,
    stride: Ints | None = None,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return each window's largest value, and with `return_indices` where it lies.

    Indices are int64, flat within one plane. The first extreme, or the first NaN, wins. A window
    with no data gives the dtype's lowest value and index -1.

    Examples:
        >>> max_pool([1, 4, 2, 3], 2).tolist()
        [4, 3]
    """
    geometry = (stride, dilation, padding, rounding)
    options = (
        "max_pool",
        kernel,
        return_indices,
        None,
        nan_policy,
        pad_mode,
        pad_value,
        geometry,
        channels_last,
    )
    return call(plan_pool, (x,), options, out, backend)


def min_pool(
    x: Any,
    kernel: Ints,
    *,
    return_indices: bool = False,
    nan_policy: NanPolicy = "propagate",
    pad_mode: PadMode | None = None,
    pad_value: Any = 0,
    stride: Ints | None = None,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return each window's smallest value, with the conventions of `max_pool`.

    Examples:
        >>> min_pool([1, 4, 2, 3], 2).tolist()
        [1, 2]
    """
    geometry = (stride, dilation, padding, rounding)
    options = (
        "min_pool",
        kernel,
        return_indices,
        None,
        nan_policy,
        pad_mode,
        pad_value,
        geometry,
        channels_last,
    )
    return call(plan_pool, (x,), options, out, backend)


def avg_pool(
    x: Any,
    kernel: Ints,
    *,
    divisor: Divisor = "valid",
    dtype: DTypeLike | None = None,
    nan_policy: NanPolicy = "propagate",
    pad_mode: PadMode | None = None,
    pad_value: Any = 0,
    stride: Ints | None = None,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return each window's sum over `divisor`.

    `divisor` counts cells of data ("valid"), of data and declared padding ("padded"), or of the
    whole window ("kernel"), or is an int. An integer `dtype` rounds half to even.

    Examples:
        >>> avg_pool([1, 2, 3], 2, rounding="ceil").tolist()
        [1.5, 3.0]
    """
    geometry = (stride, dilation, padding, rounding)
    options = (
        "avg_pool",
        kernel,
        divisor,
        dtype,
        nan_policy,
        pad_mode,
        pad_value,
        geometry,
        channels_last,
    )
    return call(plan_pool, (x,), options, out, backend)


def sum_pool(
    x: Any,
    kernel: Ints,
    *,
    dtype: DTypeLike | None = None,
    nan_policy: NanPolicy = "propagate",
    pad_mode: PadMode | None = None,
    pad_value: Any = 0,
    stride: Ints | None = None,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return each window's sum. Integers widen as in `numpy.sum`.

    Examples:
        >>> sum_pool([1, 4, 2, 3], 2).tolist()
        [5, 5]
    """
    geometry = (stride, dilation, padding, rounding)
    options = (
        "sum_pool",
        kernel,
        None,
        dtype,
        nan_policy,
        pad_mode,
        pad_value,
        geometry,
        channels_last,
    )
    return call(plan_pool, (x,), options, out, backend)


def lp_pool(
    x: Any,
    kernel: Ints,
    *,
    p: float = 2,
    nan_policy: NanPolicy = "propagate",
    pad_mode: PadMode | None = None,
    pad_value: Any = 0,
    stride: Ints | None = None,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return each window's norm, `sum(abs(x) ** p) ** (1 / p)`, for `p` above 0 or inf.

    Examples:
        >>> lp_pool([3.0, -4.0], 2).tolist()
        [5.0]
    """
    geometry = (stride, dilation, padding, rounding)
    options = ("lp_pool", kernel, p, None, nan_policy, pad_mode, pad_value, geometry, channels_last)
    return call(plan_pool, (x,), options, out, backend)


def median_pool(
    x: Any,
    kernel: Ints,
    *,
    nan_policy: NanPolicy = "propagate",
    pad_mode: PadMode | None = None,
    pad_value: Any = 0,
    stride: Ints | None = None,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return each window's median: for an even count, the mean of the middle two.

    Examples:
        >>> median_pool([1, 9, 2, 8, 3], 3, stride=1).tolist()
        [2, 8, 3]
    """
    geometry = (stride, dilation, padding, rounding)
    options = (
        "median_pool",
        kernel,
        False,
        None,
        nan_policy,
        pad_mode,
        pad_value,
        geometry,
        channels_last,
    )
    return call(plan_pool, (x,), options, out, backend)


def mode_pool(
    x: Any,
    kernel: Ints,
    *,
    pad_mode: PadMode | None = None,
    pad_value: Any = 0,
    stride: Ints | None = None,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return each window's most frequent value; a tie goes to the smallest.

    Examples:
        >>> mode_pool([7, 7, 1, 2, 9, 9], 3).tolist()
        [7, 9]
    """
    geometry = (stride, dilation, padding, rounding)
    options = (
        "mode_pool",
        kernel,
        False,
        None,
        "propagate",
        pad_mode,
        pad_value,
        geometry,
        channels_last,
    )
    return call(plan_pool, (x,), options, out, backend)


def adaptive_max_pool(
    x: Any,
    output_size: Ints | Sequence[SupportsIndex | None] | None,
    *,
    return_indices: bool = False,
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Max-pool to `output_size`; 1 is a global pool, and None keeps an axis.

    Window `i` of `o` covers `floor(i * n / o)` up to `ceil((i + 1) * n / o)`.

    Examples:
        >>> adaptive_max_pool([1, 2, 3, 4, 5], 3).tolist()
        [2, 4, 5]
    """
    options = ("max_pool", output_size, return_indices, None, channels_last)
    return call(plan_adaptive_pool, (x,), options, out, backend)


def adaptive_avg_pool(
    x: Any,
    output_size: Ints | Sequence[SupportsIndex | None] | None,
    *,
    dtype: DTypeLike | None = None,
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Average-pool to `output_size`, over the windows of `adaptive_max_pool`.

    Examples:
        >>> adaptive_avg_pool([1, 2, 3, 4, 5], 3).tolist()
        [1.5, 3.0, 4.5]
    """
    options = ("avg_pool", output_size, "valid", dtype, channels_last)
    return call(plan_adaptive_pool, (x,), options, out, backend)
