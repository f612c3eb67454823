"""A convolution whose last kernel axis is summed after the matrix product, by col2im.

Each tap of that axis becomes a filter of its own. The arithmetic is the same, but the columns
shrink by that many times, which pays where they outweigh the result.
"""

import math
from typing import Any

from .._request import Request
from .._window import Axis, Window
from .products import Products, finish
from .toolkit import Toolkit


def pays(request: Request) -> bool:
    """Whether `request` can be split, and then moves fewer items."""
    last, taps = request.window.axes[-1], math.prod(request.window.kernel)
    if request.operation != "conv" or request.features & {"channels_last", "pad_mode", "cropping"}:
        return False
    # The product covers every cell of the axis, and not only those where a window starts.
    if last.stride > 1 or not 0 < last.size <= 1.1 * last.windows:
        return False
    columns, windows = request.channels * taps, request.batch * math.prod(request.window.windows)
    reordering = 2 * request.filters // request.groups * columns / windows
    # Columns are written and read; the product is also cleared first.
    return (
        2 * columns / last.kernel + 3 * request.filters * last.kernel + reordering < 1.9 * columns
    )


class SplitProducts:
    """The forward operation of `Products`, for a request that `pays`."""

    def __init__(self, tools: Toolkit, request: Request) -> None:
        *others, last = request.window.axes
        self._tools = tools
        self._partial = request.replace(
            window=Window((*others, Axis(last.size, last.size))),
            filters=request.filters * last.kernel,
        )
        self._products = Products(tools, self._partial)
        # Each cell spreads over the windows that read it, last tap first.
        before = last.span - 1 - last.before
        spread = last._replace(size=last.windows, windows=last.size, before=before)
        spread = spread._replace(after=spread.reach - before - spread.size)
        window = Window((*(Axis(axis.windows, axis.windows) for axis in others), spread))
        self._merge = request.related(
            "col2im", window=window, channels=request.filters, beside_blas=True
        )

    def conv(self, image: Any, weight: Any, bias: Any | None, out: Any) -> None:
        """Overwrite `out`, which may be a band of a larger array, or of a narrower dtype."""
        memory, (_, shape, dtype) = self._tools.memory, self._partial.outputs[0]
        taps = weight.reshape(len(weight), -1, weight.shape[-1]).swapaxes(1, 2)[:, ::-1]
        sums = memory.empty(shape, dtype)
        self._products.conv(image, memory.dense(taps, dtype), None, sums)
        merged = (
            out if out.dtype == dtype and memory.is_dense(out) else memory.empty(out.shape, dtype)
        )
        self._tools.kernel_for(self._merge)(sums.reshape(self._merge.inputs[0].shape), merged)
        finish(self._tools.xp, merged, bias, out)
