"""Plans for the pools, their gradients and unpooling."""

import numbers
from typing import Any

import numpy as np

from .. import _arguments as arguments
from .. import _dtypes as dtypes
from .._request import Request
from .._window import Axis, Window, adaptive_window, sliding_window
from .frame import (
    Frame,
    Plan,
    Spec,
    check_window_count,
    checked_pad_mode,
    frame_for_kernel,
    frame_for_sizes,
    refuse_unlabelled_photograph,
)
from .patches import checked_layout, checked_pad_value


def plan_pool(
    x: Spec,
    operation: str,
    kernel: Any,
    setting: Any,
    dtype: Any,
    nan_policy: Any,
    pad_mode: Any,
    pad_value: Any,
    geometry: Any,
    last: Any,
) -> Plan:
    """Plan a windowed pool. `setting` is its own keyword: `return_indices`, `divisor` or `p`."""
    frame = frame_for_kernel(x.shape, "kernel", kernel, last)
    window = _pool_window(frame.spatial, kernel, *geometry)
    request = _pool_request(frame, operation, window, x.dtype, setting, dtype, nan_policy)
    item = checked_pad_value(pad_value, pad_mode, x)
    if pad_mode is None:
        _refuse_unanswerable(request)
        return frame.plan(request)
    if request.indices:
        raise ValueError(
            f"pad_mode={pad_mode!r} cannot go with return_indices=True, since no index names a "
            "padded cell; leave one of them out"
        )
    pad_mode = checked_pad_mode(pad_mode, window)
    if _padding_repeats_own_cells(request, pad_mode):
        return frame.plan(request)
    return frame.plan(*_pad_then_pool(request, pad_mode, item))


def plan_adaptive_pool(
    x: Spec, operation: str, output_size: Any, setting: Any, dtype: Any, last: Any
) -> Plan:
    """Plan an adaptive pool."""
    frame = frame_for_kernel(x.shape, "output_size", output_size, last)
    wanted = arguments.entries("output_size", output_size, len(frame.spatial))
    windows = [
        size if entry is None else arguments.integer(label, entry, 1)
        for size, (label, entry) in zip(frame.spatial, wanted, strict=True)
    ]
    window = _adaptive_window(frame.spatial, windows)
    return frame.plan(_pool_request(frame, operation, window, x.dtype, setting, dtype, "propagate"))


def plan_max_backward(
    grad: Spec, indices: Spec, spatial_shape: Any, kernel: Any, geometry: Any, last: Any
) -> Plan:
    """Plan `max_pool_backward`, or with no `geometry` its adaptive form."""
    frame, window = _backward_window(grad, spatial_shape, kernel, geometry, last)
    _check_indices(indices, "grad", grad)
    dtype = dtypes.sum_dtype(dtypes.numeric("grad", grad.dtype))
    return frame.plan(frame.request("max_pool_backward", window, dtype, dtype))


def plan_avg_backward(
    grad: Spec, spatial_shape: Any, kernel: Any, divisor: Any, geometry: Any, last: Any
) -> Plan:
    """Plan `avg_pool_backward`, or with no `geometry` its adaptive form."""
    frame, window = _backward_window(grad, spatial_shape, kernel, geometry, last)
    dtype = dtypes.mean_dtype(dtypes.numeric("grad", grad.dtype))
    divisor = _checked_divisor(divisor)
    return frame.plan(frame.request("avg_pool_backward", window, dtype, dtype, divisor=divisor))


def plan_lp_backward(grad: Spec, x: Spec, kernel: Any, p: Any, geometry: Any, last: Any) -> Plan:
    """Plan `lp_pool_backward`."""
    frame = frame_for_kernel(x.shape, "kernel", kernel, last)
    window = _pool_window(frame.spatial, kernel, *geometry)
    dtype = dtypes.common_dtype(dtypes.ordered("grad", grad.dtype), dtypes.numeric("x", x.dtype))
    request = frame.request("lp_pool_backward", window, dtype, dtype, p=_checked_exponent(p))
    if grad.shape != (pooled := frame.shape_of(request, "pooled")):
        raise ValueError(
            f"grad has shape {grad.shape}, but lp_pool gives {pooled} for x of shape {x.shape}; "
            "pass the forward call's kernel and geometry"
        )
    return frame.plan(request)


def plan_unpool(values: Spec, indices: Spec, spatial_shape: Any, last: Any) -> Plan:
    """Plan `max_unpool`."""
    frame, sizes = frame_for_sizes("values", values.shape, spatial_shape, last)
    refuse_unlabelled_photograph("values", values.shape, len(sizes), last)
    _check_indices(indices, "values", values)
    dtype = dtypes.numeric("values", values.dtype)
    return frame.plan(
        frame.request("max_unpool", adaptive_window(sizes, frame.spatial), dtype, dtype)
    )


def _pool_window(size: tuple[int, ...], kernel: Any, stride: Any, *rest: Any) -> Window:
    return sliding_window(size, kernel, kernel if stride is None else stride, *rest)


def _adaptive_window(size: tuple[int, ...], windows: Any) -> Window:
    if 0 in size or 0 in windows:
        raise ValueError(
            f"spatial shape {size} cannot be pooled to {tuple(windows)}; "
            "every spatial axis needs at least one cell and one window"
        )
    return adaptive_window(size, windows)


def _backward_window(
    grad: Spec, spatial_shape: Any, kernel: Any, geometry: Any, last: Any
) -> tuple[Frame, Window]:
    frame, sizes = frame_for_sizes("grad", grad.shape, spatial_shape, last)
    if geometry is None:
        refuse_unlabelled_photograph("grad", grad.shape, len(sizes), last)
        return frame, _adaptive_window(sizes, frame.spatial)
    window = _pool_window(sizes, kernel, *geometry)
    check_window_count("grad", frame.spatial, window)
    return frame, window


def _pool_request(
    frame: Frame,
    operation: str,
    window: Window,
    dtype: np.dtype,
    setting: Any,
    requested: Any,
    nan_policy: Any,
) -> Request:
    omit = arguments.choice("nan_policy", nan_policy, ("propagate", "omit")) == "omit"
    options: dict[str, Any] = {"omit_nan": omit and not dtypes.is_integer(dtype)}
    if operation == "sum_pool":
        result = dtypes.sum_dtype(dtypes.numeric("x", dtype))
    elif operation == "avg_pool":
        result = dtypes.mean_dtype(dtypes.numeric("x", dtype))
        options["divisor"] = _checked_divisor(setting)
    elif operation == "lp_pool":
        result = dtypes.real_part(dtypes.mean_dtype(dtypes.numeric("x", dtype)))
        options["p"] = _checked_exponent(setting)
    else:
        result = dtypes.ordered("x", dtype)
        options["indices"] = arguments.flag("return_indices", setting)
    if requested is not None:
        result = dtypes.requested_dtype(requested, dtype)
        options["checked_range"] = dtypes.is_integer(result)
    return frame.request(operation, window, dtype, result, **options)


def _padding_repeats_own_cells(request: Request, pad_mode: str) -> bool:
    """Whether padding only repeats cells of the same window, and so cannot change an extreme."""
    if request.operation not in ("max_pool", "min_pool") or pad_mode in ("constant", "wrap"):
        return False
    return all(
        axis.dilation == 1
        and 2 * max(axis.before, axis.reach - axis.before - axis.high) < axis.kernel
        for axis in request.window.axes
    )


def _pad_then_pool(request: Request, pad_mode: str, pad_value: bytes) -> tuple[Request, ...]:
    """Make the padding data: im2col with a kernel of one cell is exactly a padded copy."""
    axes = request.window.axes
    if all(axis.before == 0 and axis.reach <= axis.high for axis in axes):
        return (request,)
    cells = tuple(Axis(a.size, a.reach, before=a.before, after=a.after) for a in axes)
    pad = request.related(
        "im2col",
        window=Window(cells),
        result_dtype=request.dtype,
        layout=checked_layout(None, request.channels_last),
        pad_mode=pad_mode,
        pad_value=pad_value,
    )
    padded = tuple(axis._replace(size=axis.reach, before=0, after=0) for axis in axes)
    return pad, request.replace(window=Window(padded))


def _refuse_unanswerable(request: Request) -> None:
    """Refuse a window with no data where the result has no way to say so."""
    integer_mean = request.operation == "avg_pool" and dtypes.is_integer(request.result_dtype)
    if not (integer_mean or request.operation in ("median_pool", "mode_pool")):
        return
    for number, axis in enumerate(request.window.axes):
        if isinstance(request.divisor, str) and axis.has_empty_window(request.divisor):
            raise ValueError(
                f"padding=({axis.before}, {axis.after}) leaves a window with no data on spatial "
                f"axis {number}, so {request.operation} has no {request.result_dtype} answer; "
                "pass less padding, rounding='floor', or a pad_mode"
            )


def _checked_divisor(divisor: Any) -> str | int:
    if isinstance(divisor, str):
        return arguments.choice("divisor", divisor, ("valid", "padded", "kernel"))
    if (number := arguments.integer("divisor", divisor)) == 0:
        raise ValueError("divisor=0 cannot divide; pass another int, 'valid', 'padded' or 'kernel'")
    return number


def _checked_exponent(p: Any) -> float:
    if isinstance(p, bool) or not isinstance(p, numbers.Real):
        raise TypeError(f"p={p!r} is not a real number; pass one above 0, or inf")
    if not float(p) > 0:
        raise ValueError(f"p={p!r} gives no norm; pass a number above 0, or inf")
    return float(p)


def _check_indices(indices: Spec, name: str, values: Spec) -> None:
    if indices.dtype.kind not in "iu" or not np.can_cast(indices.dtype, dtypes.INDEX):
        raise TypeError(
            f"indices has dtype {indices.dtype}; pass the int64 indices of return_indices=True"
        )
    if indices.shape != values.shape:
        raise ValueError(
            f"indices has shape {indices.shape} but {name} has {values.shape}; "
            "pass one index for each value"
        )
