"""Plans for convolution, its transpose and its gradients."""

from typing import Any

from .. import _arguments as arguments
from .. import _dtypes as dtypes
from .._request import Request
from .._window import Axis, Window, input_size, sliding_window
from .frame import (
    Frame,
    Plan,
    Spec,
    check_window_count,
    checked_pad_mode,
    frame_for_sizes,
    is_channels_last,
    refuse_unlabelled_photograph,
    split_axes,
)


def plan_conv(x: Spec, weight: Spec, *options: Any) -> Plan:
    """Plan `conv` without a bias."""
    frame, request = _forward(x, weight, *options)
    return frame.plan(request)


def plan_biased_conv(x: Spec, weight: Spec, bias: Spec, *options: Any) -> Plan:
    """Plan `conv` with a bias."""
    return _with_bias(plan_conv(x, weight, *options), bias)


def plan_conv_transpose(
    x: Spec, weight: Spec, spatial_shape: Any, groups: Any, pad_mode: Any, geometry: Any, last: Any
) -> Plan:
    """Plan `conv_transpose` without a bias."""
    filters, depth, kernel = _split_weight(weight, last)
    frame, groups = _frame_of(x, len(kernel), last), _checked_groups(groups, filters, weight, last)
    if (found := (*frame.channel, 1)[0]) != filters:
        raise ValueError(
            f"x of shape {x.shape} has {found} channels, but weight of shape {weight.shape} takes "
            f"{filters}; pass the forward convolution's weight, {_weight_form(last)}, "
            "whose out channels are those of x"
        )
    sizes = _transposed_sizes(x, frame, kernel, spatial_shape, geometry)
    window = sliding_window(sizes, kernel, *geometry)
    check_window_count("x", frame.spatial, window)
    request = _request(frame, window, x, weight, pad_mode, filters, groups)
    return frame.plan(request.replace(operation="conv_transpose", channels=depth * groups))


def plan_biased_conv_transpose(x: Spec, weight: Spec, bias: Spec, *options: Any) -> Plan:
    """Plan `conv_transpose` with a bias."""
    return _with_bias(plan_conv_transpose(x, weight, *options), bias)


def plan_x_gradient(grad: Spec, weight: Spec, x: Spec, *options: Any) -> Plan:
    """Plan the first result of `conv_backward`, from `grad` and `weight`."""
    return Plan((_backward("conv_transpose", grad, x, weight, options),), (x.shape,))


def plan_weight_gradient(grad: Spec, x: Spec, weight: Spec, *options: Any) -> Plan:
    """Plan the second result of `conv_backward`, from `grad` and `x`."""
    return Plan((_backward("conv_weight_backward", grad, x, weight, options),), (weight.shape,))


def plan_bias_gradient(grad: Spec, x: Spec, weight: Spec, *options: Any) -> Plan:
    """Plan the third result of `conv_backward`: sum each plane of `grad`, and then the batch."""
    conv = _backward("conv", grad, x, weight, options)
    dtype, wide = conv.dtype, dtypes.accumulator(conv.dtype)
    plane, batch = _one_window(conv.window.windows), _one_window((conv.batch,))
    steps = (
        Request("sum_pool", plane, conv.batch, conv.filters, dtype, wide, conv.channels_last),
        Request("sum_pool", batch, 1, conv.filters, wide, dtype, channels_last=True),
    )
    multiplies = not conv.groups == conv.channels == conv.filters
    return Plan(tuple(step.replace(beside_blas=multiplies) for step in steps), ((conv.filters,),))


def _one_window(size: tuple[int, ...]) -> Window:
    return Window(tuple(Axis(n, 1, n, n) if n else Axis(0, 1, after=1) for n in size))


def _forward(
    x: Spec, weight: Spec, groups: Any, pad_mode: Any, geometry: Any, last: Any
) -> tuple[Frame, Request]:
    filters, depth, kernel = _split_weight(weight, last)
    frame, groups = _frame_of(x, len(kernel), last), _checked_groups(groups, filters, weight, last)
    if (found := (*frame.channel, 1)[0]) != depth * groups:
        raise ValueError(
            f"x of shape {x.shape} has {found} channels, but weight of shape {weight.shape} with "
            f"groups={groups} takes {depth * groups}; pass a weight shaped {_weight_form(last)}, "
            "and check groups and channels_last"
        )
    window = sliding_window(frame.spatial, kernel, *geometry)
    return frame, _request(frame, window, x, weight, pad_mode, filters, groups)


def _backward(operation: str, grad: Spec, x: Spec, weight: Spec, options: Any) -> Request:
    frame, request = _forward(x, weight, *options)
    if grad.shape != (convolved := frame.shape_of(request, "convolved")):
        raise ValueError(
            f"grad has shape {grad.shape}, but conv gives {convolved} for x of shape {x.shape} "
            f"and weight of shape {weight.shape}; pass the forward call's geometry"
        )
    dtype = dtypes.common_dtype(dtypes.numeric("grad", grad.dtype), x.dtype, weight.dtype)
    return request.replace(operation=operation, dtype=dtype, result_dtype=dtype)


def _request(
    frame: Frame, window: Window, x: Spec, weight: Spec, pad_mode: Any, filters: int, groups: int
) -> Request:
    dtype = dtypes.common_dtype(
        dtypes.numeric("x", x.dtype), dtypes.numeric("weight", weight.dtype)
    )
    mode = checked_pad_mode(pad_mode, window)
    return frame.request(
        "conv", window, dtype, dtype, pad_mode=mode, filters=filters, groups=groups
    )


def _frame_of(x: Spec, rank: int, last: Any) -> Frame:
    refuse_unlabelled_photograph("x", x.shape, rank, last)
    return split_axes("x", x.shape, rank, last)


def _weight_form(last: Any) -> str:
    return "(*kernel, in / groups, out)" if last else "(out, in / groups, *kernel)"


def _split_weight(weight: Spec, last: Any) -> tuple[int, int, tuple[int, ...]]:
    """Return the number of filters, the channels that each reads, and the kernel."""
    shape, last = weight.shape, is_channels_last(last)
    kernel = shape[:-2] if last else shape[2:]
    if not 1 <= len(kernel) <= arguments.MAX_RANK or 0 in kernel:
        raise ValueError(
            f"weight has shape {shape}; pass one shaped {_weight_form(last)}, "
            f"with 1 to {arguments.MAX_RANK} kernel axes and at least one tap on each"
        )
    return (shape[-1], shape[-2], kernel) if last else (shape[0], shape[1], kernel)


def _checked_groups(groups: Any, filters: int, weight: Spec, last: Any) -> int:
    count = arguments.integer("groups", groups, 1)
    if filters % count:
        raise ValueError(
            f"groups={count} does not divide the {filters} out channels of weight, of shape "
            f"{weight.shape}; pass a divisor, and a weight shaped {_weight_form(last)}"
        )
    # With channels last, the groups travel as one more spatial axis.
    if count > 1 and last and len(weight.shape) - 2 == arguments.MAX_RANK:
        raise ValueError(
            f"groups={count} with channels_last=True takes at most {arguments.MAX_RANK - 1} "
            f"spatial axes, but weight has shape {weight.shape}; pass channels-first arrays"
        )
    return count


def _transposed_sizes(
    x: Spec, frame: Frame, kernel: tuple[int, ...], spatial_shape: Any, geometry: Any
) -> tuple[int, ...]:
    stride, dilation, padding, rounding = geometry
    if spatial_shape is not None:
        sizes = frame_for_sizes("x", x.shape, spatial_shape, frame.channels_last)[1]
        if len(sizes) != len(kernel):
            raise ValueError(
                f"spatial_shape={sizes} has {len(sizes)} entries, but weight has {len(kernel)} "
                "kernel axes; pass the result's size on each spatial axis alone"
            )
        return sizes
    if 0 in frame.spatial:
        raise ValueError(
            f"x of shape {x.shape} has an empty spatial axis; pass at least one cell on each"
        )
    if isinstance(padding, str) and padding in ("same", "same_lower"):
        strides = arguments.per_axis("stride", stride, len(kernel))
        return tuple(n * step for n, step in zip(frame.spatial, strides, strict=True))
    return input_size(
        frame.spatial, kernel, stride=stride, padding=padding, dilation=dilation, rounding=rounding
    )


def _with_bias(plan: Plan, bias: Spec) -> Plan:
    request = plan.steps[0].replace(bias=True)
    if bias.shape != (wanted := request.inputs[-1].shape):
        raise ValueError(
            f"bias has shape {bias.shape}; pass one value for each channel of the result, "
            f"in shape {wanted}"
        )
    if dtypes.numeric("bias", bias.dtype).kind == "c" and request.dtype.kind != "c":
        raise TypeError(
            f"bias has dtype {bias.dtype}, but x and weight give a {request.dtype} result; "
            "pass a real bias, or a complex weight"
        )
    return Plan((request,), plan.shapes)
