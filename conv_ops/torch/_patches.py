"""`unfold` and `fold`. Each has a planner, so that its sizes stay symbolic under compilation."""

import math
from typing import Any

from torch import Tensor

from .. import _arguments as arguments
from .. import _dtypes as dtypes
from .._dispatch import call
from .._planning.frame import Plan, Spec
from .._planning.patches import plan_col2im, plan_im2col
from .._window import sliding_window
from ._conventions import Sizes, check_axes, spread


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """As `torch.nn.functional.unfold`, for any dtype and as many axes as `kernel_size` has.

    An int `kernel_size` means two axes.
    """
    return call(plan_unfold, (input,), (kernel_size, stride, dilation, padding), None, None)


def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """As `torch.nn.functional.fold`, for as many axes as `output_size` or `kernel_size` has.

    Integers add up in int64, as in `torch.sum`; bools merge by "or".
    """
    options = (output_size, kernel_size, stride, dilation, padding)
    return call(plan_fold, (input,), options, None, None)


def plan_unfold(x: Spec, kernel_size: Any, *steps: Any) -> Plan:
    """Plan `unfold`. `steps` are stride, dilation and padding."""
    rank = _rank(kernel_size)
    check_axes("unfold", x.shape, rank + 1)
    kernel, geometry = spread(kernel_size, rank), _geometry(steps, rank)
    (request,), _ = plan_im2col(x, kernel, None, "constant", 0, geometry, False)
    rows = request.channels * math.prod(request.window.kernel)
    return Plan((request,), ((*x.shape[: -rank - 1], rows, math.prod(request.window.windows)),))


def plan_fold(cols: Spec, output_size: Any, kernel_size: Any, *steps: Any) -> Plan:
    """Plan `fold`."""
    check_axes("fold", cols.shape, 2)
    rank, (*batch, rows, count) = _rank(output_size, kernel_size), cols.shape
    sizes = arguments.per_axis("output_size", spread(output_size, rank), rank)
    geometry = _geometry(steps, rank)
    window = sliding_window(sizes, spread(kernel_size, rank), *geometry)
    taps = math.prod(window.kernel)
    if rows % taps or count != math.prod(window.windows):
        raise ValueError(
            f"input has shape {cols.shape}, but output_size={sizes} with kernel_size="
            f"{window.kernel} takes a multiple of {taps} rows and {math.prod(window.windows)} "
            "columns; pass the geometry that unfold was given"
        )
    is_bool = cols.dtype.kind == "b"
    dtype = dtypes.INDEX if cols.dtype.kind == "u" and cols.dtype.itemsize < 8 else cols.dtype
    split = Spec((*batch, rows // taps, *window.kernel, *window.windows), dtype)
    return plan_col2im(split, sizes, None, "constant", "max" if is_bool else "sum", geometry, False)


def _rank(*values: Any) -> int:
    return max((len(value) for value in values if arguments.is_sequence(value)), default=2)


def _geometry(steps: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
    return (*(spread(step, rank) for step in steps), "floor")
