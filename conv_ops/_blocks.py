"""Cut an operation into blocks of windows, each of which needs only a band of the image."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._window import Axis


def cut(sizes: Sequence[int], most: int) -> Iterator[tuple[slice, ...]]:
    """Cover a grid with boxes of at most `most` cells (but at least one), of about equal size.

    Earlier axes are cut first, so each box is one run of the grid's row-major order.
    """
    if 0 in sizes:
        return
    if not sizes:
        yield ()
        return
    size, *rest = sizes
    count = -(-size // max(most // math.prod(rest), 1))
    for number in range(count):
        first = slice(size * number // count, size * (number + 1) // count)
        for others in cut(rest, most):
            yield (first, *others)


class Band(NamedTuple):
    """What some of an axis's windows read: `axis` describes them over `image[cells][order]`."""

    cells: slice
    axis: Axis
    #: None if the slice will do, as it always does for `band_of` with constant padding.
    order: NDArray[np.int64] | None = None

    def runs(self) -> Iterator[tuple[slice, slice]]:
        """Yield pairs of slices, of the image and of the band, that hold the same cells."""
        if self.order is None:
            yield self.cells, slice(None)
            return
        breaks = np.flatnonzero(np.diff(self.order) != 1) + 1
        for start, stop in itertools.pairwise([0, *breaks.tolist(), len(self.order)]):
            first = self.cells.start + int(self.order[start])
            yield slice(first, first + stop - start), slice(start, stop)


def band_of(axis: Axis, windows: slice, pad_mode: str = "constant") -> Band:
    """Return the band that a run of `windows` reads. Its padding is never negative."""
    part = axis._replace(windows=windows.stop - windows.start)
    start = windows.start * axis.stride - axis.before
    stop = start + part.reach
    low, high = axis.low, axis.high
    if pad_mode == "constant" or low <= start < stop <= high:
        low, high = (min(max(end, low), high) for end in (start, stop))
    elif part.windows < axis.windows:
        return _gathered(axis, part, np.arange(start, stop, dtype=np.int64), pad_mode)
    return Band(slice(low, high), _padded(part, high - low, min(max(low - start, 0), part.reach)))


def compact_band_of(axis: Axis, windows: slice, pad_mode: str) -> Band:
    """Return `band_of`, less any gaps between dilated taps, which could be the whole image."""
    count = windows.stop - windows.start
    length = (count - 1) * axis.stride + 1
    if axis.kernel == 1 or axis.dilation <= length:
        return band_of(axis, windows, pad_mode)
    # Otherwise `band_of` could list every position in the span, which may be far past the image.
    if pad_mode == "constant" or count == axis.windows:
        band = band_of(axis, windows, pad_mode)
        if band.axis.size <= axis.kernel * length:
            return band
    taps = np.arange(axis.kernel, dtype=np.int64)[:, None] * axis.dilation - axis.before
    positions = (taps + windows.start * axis.stride + np.arange(length)).ravel()
    return _gathered(axis, axis._replace(windows=count, dilation=length), positions, pad_mode)


def _gathered(axis: Axis, part: Axis, positions: NDArray[np.int64], pad_mode: str) -> Band:
    cells = axis.source_of(positions, pad_mode)
    data = cells[cells >= 0]
    if not data.size:
        return Band(slice(0, 0), _padded(part, 0, 0))
    low, before = int(data.min()), int((cells >= 0).argmax())
    return Band(slice(low, int(data.max()) + 1), _padded(part, data.size, before), data - low)


def _padded(part: Axis, size: int, before: int) -> Axis:
    return part._replace(size=size, before=before, after=max(part.reach - before - size, 0))


def read_bands(
    image: Any, leading: Sequence[slice], bands: Sequence[Band], trailing: Sequence[slice] = ()
) -> Any:
    """Return the part of `image` whose spatial axes, which follow `leading`, are `bands`."""
    part = image[(*leading, *(band.cells for band in bands), *trailing)]
    for number, band in enumerate(bands, len(leading)):
        if band.order is not None:
            part = part[(*[slice(None)] * number, band.order)]
    return part


def add_bands(image: Any, leading: Sequence[slice], bands: Sequence[Band], part: Any) -> None:
    """Add `part` to the cells of `image` that `read_bands` would have read it from."""
    for runs in itertools.product(*(band.runs() for band in bands)):
        cells, places = zip(*runs, strict=True)
        target = image[(*leading, *cells)]
        target += part[(*[slice(None)] * len(leading), *places)]
