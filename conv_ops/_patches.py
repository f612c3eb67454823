"""im2col and col2im."""

from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex

from ._arguments import Ints, Padding, PadMode, Rounding
from ._dispatch import call
from ._planning.patches import plan_col2im, plan_im2col, plan_weighted_col2im


def im2col(
    x: Any,
    kernel: Ints,
    *,
    layout: str | None = None,
    pad_mode: PadMode = "constant",
    pad_value: Any = 0,
    stride: Ints = 1,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Copy every window of `x` into a C-contiguous array, bit for bit.

    `layout` orders the result's batch (`n`), channel (`c`), kernel (`k`) and window (`o`) axes.
    It defaults to "ncko", or to "nokc" with `channels_last`. `pad_mode` fills the padding as in
    `numpy.pad`.

    Examples:
        >>> im2col([1, 2, 3, 4], 2, layout="ncok").tolist()
        [[1, 2], [2, 3], [3, 4]]
    """
    geometry = (stride, dilation, padding, rounding)
    options = (kernel, layout, pad_mode, pad_value, geometry, channels_last)
    return call(plan_im2col, (x,), options, out, backend)


def col2im(
    cols: Any,
    spatial_shape: Sequence[SupportsIndex],
    *,
    layout: str | None = None,
    pad_mode: PadMode = "constant",
    reduce: Literal["sum", "mean", "max"] = "sum",
    weights: Any = None,
    stride: Ints = 1,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Merge the windows in `cols` into an image whose spatial axes are `spatial_shape`.

    `reduce="sum"` is the exact adjoint of `im2col`. "mean" inverts it, and takes optional
    kernel-shaped `weights`; "max" keeps the largest. A cell that no window covers is 0.

    Examples:
        >>> col2im([[1, 10], [2, 20], [3, 30]], (4,), layout="ncok").tolist()
        [1, 12, 23, 30]
    """
    geometry = (stride, dilation, padding, rounding)
    options = (spatial_shape, layout, pad_mode, reduce, geometry, channels_last)
    if weights is None:
        return call(plan_col2im, (cols,), options, out, backend)
    return call(plan_weighted_col2im, (cols, weights), options, out, backend)
