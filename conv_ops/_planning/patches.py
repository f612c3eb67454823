"""Plans for im2col and col2im."""

from typing import Any

from .. import _arguments as arguments
from .. import _dtypes as dtypes
from .._window import sliding_window
from .frame import (
    Frame,
    Plan,
    Spec,
    check_window_count,
    checked_pad_mode,
    frame_for_kernel,
    is_channels_last,
    spatial_sizes,
)


def plan_im2col(
    x: Spec, kernel: Any, layout: Any, pad_mode: Any, pad_value: Any, geometry: Any, last: Any
) -> Plan:
    """Plan `im2col`. `geometry` is stride, dilation, padding and rounding."""
    dtype = dtypes.copyable("x", x.dtype)
    frame = frame_for_kernel(x.shape, "kernel", kernel, last)
    window = sliding_window(frame.spatial, kernel, *geometry)
    options = {
        "layout": checked_layout(layout, frame.channels_last),
        "pad_mode": checked_pad_mode(pad_mode, window),
        "pad_value": checked_pad_value(pad_value, pad_mode, x),
    }
    return frame.plan(frame.request("im2col", window, dtype, dtype, **options))


def plan_col2im(
    cols: Spec,
    spatial_shape: Any,
    layout: Any,
    pad_mode: Any,
    reduce: Any,
    geometry: Any,
    last: Any,
) -> Plan:
    """Plan `col2im` without weights."""
    reduce = arguments.choice("reduce", reduce, ("sum", "mean", "max"))
    if reduce == "max":
        result = dtypes.ordered("cols", cols.dtype)
    else:
        rule = dtypes.sum_dtype if reduce == "sum" else dtypes.mean_dtype
        result = rule(dtypes.numeric("cols", cols.dtype))
    sizes, last = spatial_sizes(spatial_shape), is_channels_last(last)
    layout = checked_layout(layout, last)
    groups = _split_columns(cols.shape, layout, sizes, last)
    window = sliding_window(sizes, groups["k"], *geometry)
    check_window_count(f"cols, of shape {cols.shape} in layout {layout!r},", groups["o"], window)
    frame = Frame(groups["n"], groups["c"], sizes, last)
    options = {"layout": layout, "pad_mode": checked_pad_mode(pad_mode, window), "reduce": reduce}
    return frame.plan(frame.request("col2im", window, cols.dtype, result, **options))


def plan_weighted_col2im(cols: Spec, weights: Spec, *options: Any) -> Plan:
    """Plan `col2im` with weights."""
    (request,), shapes = plan_col2im(cols, *options)
    if request.reduce != "mean":
        raise ValueError(
            f"weights have no meaning with reduce={request.reduce!r}; pass reduce='mean'"
        )
    dtypes.ordered("weights", weights.dtype)
    if weights.shape != request.window.kernel:
        raise ValueError(
            f"weights has shape {weights.shape}; pass one weight per tap, "
            f"in the kernel's shape {request.window.kernel}"
        )
    return Plan((request.replace(weights=True),), shapes)


def checked_layout(layout: Any, channels_last: bool) -> str:
    """Validate `layout`, or return the default one."""
    if layout is None:
        return "nokc" if channels_last else "ncko"
    if not isinstance(layout, str) or sorted(layout) != sorted("ncko"):
        raise ValueError(
            f"layout={layout!r} is not an order of n (batch), c (channel), k (kernel) and "
            "o (windows); pass each letter once, as in 'ncko'"
        )
    return str(layout)


def checked_pad_value(pad_value: Any, pad_mode: Any, x: Spec) -> bytes:
    """Validate `pad_value`, which would be ignored in any mode but "constant"."""
    item = dtypes.pad_bytes(pad_value, x.dtype)
    if item and pad_mode != "constant":
        raise ValueError(
            f"pad_value={pad_value!r} has no effect with pad_mode={pad_mode!r}; "
            "pass pad_mode='constant', or leave pad_value out"
        )
    return item


def _split_columns(
    shape: tuple[int, ...], layout: str, sizes: tuple[int, ...], channels_last: bool
) -> dict[str, tuple[int, ...]]:
    rank = len(sizes)
    others = len(shape) - 2 * rank
    if others < channels_last:
        raise ValueError(
            f"cols of shape {shape} has too few axes for spatial_shape={sizes}, which needs {rank} "
            f"kernel and {rank} window axes{' and a channel' * channels_last}; pass the spatial "
            "sizes without batch and channel, and cols in the shape that im2col returns"
        )
    lengths = {"n": max(others - 1, 0), "c": min(others, 1), "k": rank, "o": rank}
    groups = {}
    for group in layout:
        groups[group], shape = shape[: lengths[group]], shape[lengths[group] :]
    return groups
