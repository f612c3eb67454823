"""Convolutions as blocks of im2col or col2im and the array library's matrix product."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _dtypes as dtypes
from .._blocks import Band, add_bands, compact_band_of, cut, read_bands
from .._request import Request
from .._window import Window
from .toolkit import Toolkit

_BLOCK_BYTES = 16 << 20


def applies(request: Request) -> bool:
    """Whether `request` is a convolution, its transpose, or the gradient of its weight."""
    return request.operation.startswith("conv")


class _Block(NamedTuple):
    request: Request
    image: tuple[slice, ...]
    bands: tuple[Band, ...]
    convolved: tuple[slice, ...]


def _blocks(request: Request) -> Iterator[_Block]:
    axes, dtype = request.window.axes, dtypes.accumulator(request.dtype)
    cells = math.prod(request.window.kernel) + math.prod(axis.stride for axis in axes)
    per_window = (request.channels * cells + request.filters) * dtype.itemsize
    channel = () if request.channels_last else (slice(None),)
    for batch, *windows in cut(
        (request.batch, *request.window.windows), _BLOCK_BYTES // per_window
    ):
        bands = tuple(
            compact_band_of(*pair, request.pad_mode) for pair in zip(axes, windows, strict=True)
        )
        part = request.replace(
            window=Window(tuple(band.axis for band in bands)),
            batch=batch.stop - batch.start,
            dtype=dtype,
            result_dtype=dtype,
            bias=False,
        )
        yield _Block(part, (batch, *channel), bands, (batch, *channel, *windows))


def _patches(request: Request, operation: str) -> Request:
    layout = "nock" if request.channels_last else "ncko"
    return request.related(operation, layout=layout, pad_mode=request.pad_mode)


def _matrices(request: Request, array: Any, rows: int) -> Any:
    windows, groups = math.prod(request.window.windows), request.groups
    if request.channels_last:
        return array.reshape(1, -1, groups, rows).transpose(0, 2, 3, 1)
    return array.reshape(-1, groups, rows, windows)


def run(tools: Toolkit, request: Request, first: Any, second: Any, *rest: Any) -> None:
    """Fill the last array from the others."""
    *bias, out = rest
    xp, memory, dtype = tools.xp, tools.memory, dtypes.accumulator(request.dtype)
    rank, groups = request.window.rank, request.groups
    if bias:
        bias = [bias[0].reshape(-1, *[1] * (0 if request.channels_last else rank))]
    if not (request.batch and request.channels and request.filters):
        out[...] = bias[0] if bias else 0
        return
    height, depth = request.filters // groups, request.channels // groups
    width = depth * math.prod(request.window.kernel)
    order = (rank + 1, rank, *range(rank)) if request.channels_last else tuple(range(rank + 2))
    if request.operation == "conv_weight_backward":
        total = xp.zeros((groups, height, width), dtype)
        for part, leading, bands, index in _blocks(request):
            columns = tools.run(_patches(part, "im2col"), read_bands(second, leading, bands))
            grad = _matrices(part, memory.dense(first[index], dtype), height)
            for one, patches in zip(grad, _matrices(part, columns, width), strict=True):
                total += xp.matmul(one, patches.swapaxes(-1, -2))
        out.transpose(order)[...] = total.reshape(request.filters, depth, *request.window.kernel)
        return
    filters = memory.dense(second.transpose(order), dtype).reshape(groups, height, width)
    if request.operation == "conv":
        for part, leading, bands, index in _blocks(request):
            columns = tools.run(_patches(part, "im2col"), read_bands(first, leading, bands))
            product = memory.empty(part.outputs[0].shape, dtype)
            xp.matmul(
                filters, _matrices(part, columns, width), out=_matrices(part, product, height)
            )
            out[index] = product + bias[0] if bias else product
        return
    out[...] = bias[0] if bias else 0
    for part, leading, bands, index in _blocks(request):
        merge = _patches(part, "col2im")
        if merge.outputs[0].nbytes:
            columns = memory.empty(merge.inputs[0].shape, dtype)
            values = _matrices(part, memory.dense(first[index], dtype), height)
            xp.matmul(filters.swapaxes(-1, -2), values, out=_matrices(part, columns, width))
            add_bands(out, leading, bands, tools.run(merge, columns))
