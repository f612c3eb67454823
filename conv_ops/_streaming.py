"""im2col in blocks of bounded size."""

import math
from collections.abc import Iterator
from typing import Any, SupportsIndex

from . import _arguments as arguments
from . import _dtypes as dtypes
from ._arguments import Ints, Padding, PadMode, Rounding
from ._arrays import kind_of
from ._arrays.resident import HOST_KIND
from ._blocks import compact_band_of, cut, read_bands
from ._patches import im2col
from ._planning.frame import Spec, frame_for_kernel
from ._planning.patches import plan_im2col
from ._plugins import registry


def sliceable(x: Any) -> tuple[Any, Spec]:
    """Return `x` as an array to read parts of, and its spec. Zarr and HDF5 data stays on disk."""
    kind = kind_of((x,))
    if kind is HOST_KIND and hasattr(x, "chunks"):
        return x, Spec(tuple(x.shape), dtypes.native(x.dtype))
    x = kind.adopt(x)
    return x, kind.spec(x)


def iter_im2col(
    x: Any,
    kernel: Ints,
    *,
    max_bytes: SupportsIndex,
    layout: str | None = None,
    pad_mode: PadMode = "constant",
    pad_value: Any = 0,
    stride: Ints = 1,
    dilation: Ints = 1,
    padding: Padding = 0,
    rounding: Rounding = "floor",
    channels_last: bool | None = None,
    backend: str | None = None,
) -> Iterator[tuple[tuple[slice, ...], Any]]:
    """Yield `(index, block)` pairs that cover `im2col(x, ...)`, with `block == im2col(x)[index]`.

    Each block is a new array of at most `max_bytes`, and `index` has a slice for each axis.
    Blocks hold whole windows, and every channel if one window's channels fit.

    Examples:
        >>> [block.tolist() for _, block in iter_im2col([1, 2, 3], 2, max_bytes=16)]
        [[[1], [2]], [[2], [3]]]
    """
    x, spec = sliceable(x)
    geometry = (stride, dilation, padding, rounding)
    plan = plan_im2col(spec, kernel, layout, pad_mode, pad_value, geometry, channels_last)
    (request,), frame = plan.steps, frame_for_kernel(spec.shape, "kernel", kernel, channels_last)
    window, backend = request.window, registry.resolve(backend)
    taps, limit = math.prod(window.kernel), arguments.integer("max_bytes", max_bytes, 1)
    if limit < taps * spec.dtype.itemsize:
        raise ValueError(
            f"max_bytes={limit} cannot hold one window of {window.kernel} {spec.dtype} values; "
            f"pass {taps * spec.dtype.itemsize} or more"
        )
    # The cells that a long stride skips are read too, so they count against the limit.
    cells = max(taps, math.prod(axis.stride for axis in window.axes))
    most = limit // (cells * spec.dtype.itemsize)
    most = max(most, min(request.channels, limit // (taps * spec.dtype.itemsize)))

    def block_at(box: tuple[slice, ...]) -> tuple[tuple[slice, ...], Any]:
        split = len(frame.batch)
        batch, windows, channel = (
            box[:split],
            box[split:][: window.rank],
            box[split + window.rank :],
        )
        pairs = zip(window.axes, windows, strict=True)
        bands = [compact_band_of(axis, run, pad_mode) for axis, run in pairs]
        around = (batch, channel) if frame.channels_last else (batch + channel, ())
        block = im2col(
            read_bands(x, around[0], bands, around[1]),
            window.kernel,
            layout=request.layout,
            pad_mode=pad_mode,
            pad_value=pad_value,
            stride=stride,
            dilation=[band.axis.dilation for band in bands],
            padding=[(band.axis.before, band.axis.after) for band in bands],
            channels_last=frame.channels_last,
            backend=backend,
        )
        groups = {"n": batch, "c": channel, "k": (slice(None),) * window.rank, "o": windows}
        return sum((groups[group] for group in request.layout), ()), block

    return (block_at(box) for box in cut((*frame.batch, *window.windows, *frame.channel), most))
