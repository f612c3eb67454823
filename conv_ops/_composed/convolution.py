"""Convolutions in blocks of windows, so that the workspace does not grow with the input."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from .. import _dtypes as dtypes
from .._blocks import Band, add_bands, compact_band_of, cut, read_bands
from .._plugins.memory import HOST
from .._request import Request
from .._window import Axis, Window
from . import split_products
from .products import Products, is_pointwise
from .toolkit import Toolkit

# Blocks this small stay in cache. Each reads all the weights, so large weights get larger ones.
_LEAST_BLOCK_BYTES = 10 << 20
_MOST_BLOCK_BYTES = 32 << 20
_DEVICE_BLOCK_BYTES = 256 << 20
_MOST_REMEMBERED_BLOCKS = 64


def applies(request: Request) -> bool:
    """Whether `request` is a convolution, its transpose, or the gradient of its weight."""
    return request.operation.startswith("conv")


class _Block(NamedTuple):
    #: The same operation on this block alone.
    request: Request
    #: Takes the two inputs, a bias or None, and the result.
    kernel: Callable[[Any, Any, Any, Any], None]
    #: The block's index on the axes before the spatial ones.
    leading: tuple[slice, ...]
    windows: tuple[slice, ...]
    bands: tuple[Band, ...]


class Convolution:
    """The kernel of a convolution `request`. Its inputs may have any strides and dtypes.

    `has_kernel` says whether a backend takes a block as it is; the rest are matrix products.
    """

    def __init__(
        self, tools: Toolkit, request: Request, has_kernel: Callable[[Request], bool]
    ) -> None:
        self._tools, self._request, self._has_kernel = tools, request, has_kernel
        self._dtype = dtypes.accumulator(request.dtype)
        self._bias_shape = (-1, *[1] * (0 if request.channels_last else request.window.rank))
        self._kernel_of = lru_cache(maxsize=16)(self._new_kernel)
        first = list(itertools.islice(self._new_blocks(), _MOST_REMEMBERED_BLOCKS))
        self._blocks = first if len(first) < _MOST_REMEMBERED_BLOCKS else None

    def __call__(self, first: Any, second: Any, *others: Any) -> None:
        memory, operation, out = self._tools.memory, self._request.operation, others[-1]
        with np.errstate(all="ignore"):
            bias = None
            if self._request.bias:
                bias = memory.dense(others[0], self._dtype).reshape(self._bias_shape)
            if self._blocks == []:
                out[...] = 0 if bias is None else bias
                return
            blocks = iter(self._blocks or self._new_blocks())
            if operation == "conv_weight_backward":
                self._sum_weights(blocks, first, second, out)
            elif operation == "conv_transpose":
                self._merge_images(blocks, first, memory.dense(second, self._dtype), bias, out)
            else:
                weight = memory.dense(second, self._dtype)
                for _, kernel, leading, windows, bands in blocks:
                    kernel(read_bands(first, leading, bands), weight, bias, out[leading + windows])

    def _sum_weights(self, blocks: Iterator[_Block], grad: Any, image: Any, out: Any) -> None:
        empty = partial(self._tools.memory.empty, out.shape, self._dtype)
        total = target = out if out.dtype == self._dtype else empty()
        for number, (_, kernel, leading, windows, bands) in enumerate(blocks):
            target = empty() if number == 1 else target
            kernel(grad[leading + windows], read_bands(image, leading, bands), None, target)
            if number:
                total += target
        if total is not out:
            out[...] = total

    def _merge_images(
        self, blocks: Iterator[_Block], x: Any, weight: Any, bias: Any | None, out: Any
    ) -> None:
        is_disjoint = is_pointwise(self._request)
        for part, kernel, leading, windows, bands in blocks:
            if out.dtype == self._dtype and (is_disjoint or part.window == self._request.window):
                cells = tuple(band.cells for band in bands)
                kernel(x[leading + windows], weight, bias, out[leading + cells])
                continue
            if not any(run.start for run in windows):
                out[leading] = 0 if bias is None else bias
            if part.outputs[0].nbytes:
                image = self._tools.memory.empty(part.outputs[0].shape, self._dtype)
                kernel(x[leading + windows], weight, None, image)
                add_bands(out, leading, bands, image)

    def _new_blocks(self) -> Iterator[_Block]:
        request = self._request
        if not (request.channels and request.filters):
            return
        channel = () if request.channels_last else (slice(None),)
        for batch, *windows in cut((request.batch, *request.window.windows), self._most_windows()):
            pairs = zip(request.window.axes, windows, strict=True)
            bands = tuple(_band(axis, run, request.pad_mode) for axis, run in pairs)
            part = request.replace(
                window=Window(tuple(band.axis for band in bands)),
                batch=batch.stop - batch.start,
                dtype=self._dtype,
                result_dtype=self._dtype,
                bias=False,
            )
            yield _Block(part, self._kernel_of(part), (batch, *channel), tuple(windows), bands)

    def _most_windows(self) -> int:
        """Return how many windows fit in a block, with their columns, image and results."""
        request, itemsize = self._request, self._dtype.itemsize
        taps = 0 if is_pointwise(request) else math.prod(request.window.kernel)
        cells = math.prod(axis.stride for axis in request.window.axes)
        weights = request.filters * request.channels // request.groups * taps * itemsize
        budget = min(max(4 * weights, _LEAST_BLOCK_BYTES), _MOST_BLOCK_BYTES)
        if self._tools.memory.device != HOST.device:
            budget = _DEVICE_BLOCK_BYTES
        return budget // ((request.channels * (taps + cells) + request.filters) * itemsize)

    def _new_kernel(self, part: Request) -> Callable[[Any, Any, Any, Any], None]:
        if self._has_kernel(part):
            return partial(_through_backend, self._tools, part)
        if split_products.pays(part):
            return split_products.SplitProducts(self._tools, part).conv
        return getattr(Products(self._tools, part), part.operation)


def _band(axis: Axis, windows: slice, pad_mode: str) -> Band:
    """Return the band of some windows. Where that is nearly all, the whole needs no copy."""
    band = compact_band_of(axis, windows, pad_mode)
    if band.axis.windows == axis.windows and axis.size < band.axis.size + axis.stride:
        return Band(slice(0, axis.size), axis)
    return band


def _through_backend(
    tools: Toolkit, request: Request, first: Any, second: Any, bias: Any | None, out: Any
) -> None:
    result = tools.run(request, first, second)
    out[...] = result if bias is None else result + bias
