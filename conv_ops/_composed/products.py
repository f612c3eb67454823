"""One block of a convolution, as im2col or col2im and the array library's matrix product."""

import math
from typing import Any

import numpy as np

from .._request import Request
from .._window import Axis, Window
from .toolkit import Toolkit

# An image with fewer windows makes a poor matrix by itself, so the batch forms one.
_LEAST_WINDOWS = 256
# A 1x1 kernel reads the image in place, which is worth more unless the matrix is very thin.
_LEAST_POINTWISE_WINDOWS = 32
_BIAS_BUFFER_ITEMS = 1024


def is_pointwise(request: Request) -> bool:
    """Whether the image already is its own columns."""
    return all(
        axis.kernel == 1
        and axis.windows == axis.size == axis.reach == axis.high
        and not axis.before
        for axis in request.window.axes
    )


class Products:
    """The three operations on the geometry of `request`. A `bias` broadcasts against `out`.

    In both channel positions every operand is viewed as matrices, one for each group:
    `convolved = filters @ columns`.
    """

    def __init__(self, tools: Toolkit, request: Request) -> None:
        self._xp, self._memory, self._dtype = tools.xp, tools.memory, request.dtype
        self._groups, self._last = request.groups, request.channels_last
        self._windows = math.prod(request.window.windows)
        self._height = request.filters // request.groups
        self._width = request.channels // request.groups * math.prod(request.window.kernel)
        least = _LEAST_POINTWISE_WINDOWS if is_pointwise(request) else _LEAST_WINDOWS
        self._joined = not self._last and request.batch > 1 and self._windows < least
        in_place = is_pointwise(request) and not self._joined
        self._patches = _patches(request, self._joined)
        self._patch_kernel = None if in_place else tools.kernel_for(self._patches)

    def conv(self, image: Any, weight: Any, bias: Any | None, out: Any) -> None:
        """Overwrite `out`, which may be a band of a larger array, or of a narrower dtype."""
        filters, columns = self._filters(weight), self._columns(image)
        if self._joined or out.dtype != self._dtype:
            product = self._as_convolved(self._xp.matmul(filters, columns), out.shape)
            finish(self._xp, product, bias, out)
        else:
            self._xp.matmul(filters, columns, out=self._matrices(out, self._height))
            finish(self._xp, out, bias, out)

    def conv_transpose(self, convolved: Any, weight: Any, bias: Any | None, out: Any) -> None:
        """Overwrite `out`, which is in the request's dtype, and dense unless pointwise."""
        (operand, *_), kernel = self._patches.inputs, self._patch_kernel
        columns = out if kernel is None else self._memory.empty(operand.shape, self._dtype)
        filters = self._filters(weight).swapaxes(-1, -2)
        # With one filter a group there is nothing to sum, and NumPy's matmul has no fast path.
        product = self._xp.multiply if self._height == 1 else self._xp.matmul
        product(filters, self._rows(convolved), out=self._matrices(columns, self._width))
        if kernel is not None:
            kernel(columns, out.reshape(self._patches.outputs[0].shape))
        finish(self._xp, out, bias, out)

    def conv_weight_backward(self, convolved: Any, image: Any, bias: None, out: Any) -> None:
        """Overwrite `out`, which is dense and in the request's dtype."""
        total = self._filters(out)
        pairs = zip(self._rows(convolved), self._columns(image).swapaxes(-1, -2), strict=True)
        self._xp.matmul(*next(pairs), out=total)
        for rows, columns in pairs:
            total += self._xp.matmul(rows, columns)

    def _filters(self, weight: Any) -> Any:
        if self._last:
            return weight.reshape(self._width, self._groups, self._height).transpose(1, 2, 0)
        return weight.reshape(self._groups, self._height, self._width)

    def _matrices(self, array: Any, rows: int) -> Any:
        """View columns, or a result, as (images or 1, groups, rows, windows)."""
        if self._last:
            return array.reshape(1, -1, self._groups, rows).transpose(0, 2, 3, 1)
        if self._joined:
            return array.reshape(1, self._groups, rows, -1)
        return array.reshape(-1, self._groups, rows, self._windows)

    def _columns(self, image: Any) -> Any:
        if self._patch_kernel is None:
            return self._matrices(self._multipliable(image), self._width)
        (source,), (target,) = self._patches.inputs, self._patches.outputs
        columns = self._memory.empty(target.shape, self._dtype)
        self._patch_kernel(self._memory.dense(image, self._dtype).reshape(source.shape), columns)
        return self._matrices(columns, self._width)

    def _rows(self, convolved: Any) -> Any:
        if self._joined:
            convolved = self._memory.dense(convolved.swapaxes(0, 1), self._dtype)
        return self._matrices(self._multipliable(convolved), self._height)

    def _multipliable(self, array: Any) -> Any:
        """Return `array` as BLAS takes it. A band of each plane needs no copy."""
        plane = array[0] if self._last else array[0, 0]
        ascends = all(
            step > 0 or n == 1 for step, n in zip(array.strides, array.shape, strict=True)
        )
        if array.dtype == self._dtype and ascends and self._memory.is_dense(plane):
            return array
        return self._memory.dense(array, self._dtype)

    def _as_convolved(self, product: Any, shape: tuple[int, ...]) -> Any:
        if self._last:
            return product.transpose(0, 3, 1, 2).reshape(shape)
        if self._joined:
            return product.reshape(shape[1], shape[0], *shape[2:]).swapaxes(0, 1)
        return product.reshape(shape)


def finish(xp: Any, values: Any, bias: Any | None, out: Any) -> None:
    """Put `values`, which may be `out` itself, and any `bias` in `out`."""
    if bias is not None:
        # NumPy copies the bias out to fill any buffer longer than a plane. This is per thread.
        previous = np.setbufsize(_BIAS_BUFFER_ITEMS)
        try:
            xp.add(values, bias, out=out, casting="unsafe")
        finally:
            np.setbufsize(previous)
    elif values is not out:
        out[...] = values


def _patches(request: Request, joined: bool) -> Request:
    """Return the im2col or col2im whose columns have the rows of each group together."""
    operation = "col2im" if request.operation == "conv_transpose" else "im2col"
    layout = "nokc" if request.channels_last else "ckno" if joined else "ncko"
    patches = request.related(operation, layout=layout, pad_mode=request.pad_mode, beside_blas=True)
    if not request.channels_last or request.groups == 1:
        return patches
    # As one more spatial axis, with a kernel of one, the groups come before the taps.
    axes = (*request.window.axes, Axis(request.groups, request.groups))
    return patches.replace(window=Window(axes), channels=request.channels // request.groups)
