"""Cut one spatial axis: what a run of the result reads, and the geometry that it then has."""

import bisect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._blocks import band_of
from ..._request import Request
from ..._window import Axis


class Run(NamedTuple):
    """`length` positions from `first`. A `step` of -1 mirrors them, and 0 repeats the first."""

    first: int
    length: int
    step: int = 1


class Piece(NamedTuple):
    """One task's share of a spatial axis."""

    #: The geometry of each step over those cells and windows. An adaptive axis stays whole.
    axes: tuple[Axis, ...]
    cells: tuple[Run, ...]
    windows: tuple[Run, ...]
    #: The part of the task's result that belongs to the chunk.
    keep: slice | None = None


def makes_image(request: Request) -> bool:
    """Whether `request` goes from windows back to cells."""
    return request.outputs[0].role == "image"


def piece_of(steps: Sequence[Request], number: int, start: int, stop: int) -> Piece:
    """Return the piece that gives positions `start` to `stop` of the result's axis `number`."""
    axes = tuple(step.window.axes[number] for step in steps)
    backward = makes_image(steps[0])
    if stop - start == (axes[0].size if backward else axes[-1].windows):
        return Piece(axes, _between(0, axes[0].size), _between(0, axes[-1].windows))
    if axes[0].adaptive:
        return _adaptive_piece(axes[0], start, stop, backward)
    if backward:
        return _backward_piece(steps[0], axes[0], start, stop)
    return _forward_piece(axes, steps[0].pad_mode, start, stop)


def data_taps(axis: Axis, windows: Run) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return `axis.data_taps()` for some windows only."""
    chosen = slice(windows.first, windows.first + windows.length)
    if axis.adaptive:
        first, count = axis.data_taps()
        return first[chosen], count[chosen]
    band = band_of(axis, chosen)
    first, count = band.axis.data_taps()
    return first + band.cells.start, count


def forward_axis(axis: Axis, windows: Run) -> Axis:
    """Return some windows of a sliding `axis` as an axis of their own, with the same divisors."""
    return _forward_piece((axis,), "constant", windows.first, sum(windows[:2])).axes[0]


def folded_margin(axis: Axis) -> int:
    """Return how many cells at each end a `pad_mode` may copy into the padding."""
    return max(axis.before, axis.reach - axis.before - axis.high, 0) + 1


def _between(start: int, stop: int) -> tuple[Run, ...]:
    return (Run(start, stop - start),)


def _adaptive_piece(axis: Axis, start: int, stop: int, backward: bool) -> Piece:
    # The windows over a run of cells follow the same rule as the cells under a run of windows.
    have, want = (axis.windows, axis.size) if backward else (axis.size, axis.windows)
    read, made = _between(start * have // want, -(-stop * have // want)), _between(start, stop)
    return Piece((axis,), made, read) if backward else Piece((axis,), read, made)


def _forward_piece(axes: tuple[Axis, ...], pad_mode: str, start: int, stop: int) -> Piece:
    wanted, local = slice(start, stop), []
    for axis in reversed(axes):
        band = band_of(axis, wanted, pad_mode)
        # A band counts overhang as padding, which an average's divisor must not.
        end = wanted.start * axis.stride + band.axis.reach - axis.before
        overhang = max(end - axis.size - axis.after, 0) if pad_mode == "constant" else 0
        local.append(band.axis._replace(after=band.axis.after - overhang))
        wanted = band.cells
    cells = _between(wanted.start, wanted.stop)
    if band.order is not None:
        cells = tuple(_runs_of(band.order + wanted.start))
    return Piece(tuple(reversed(local)), cells, _between(start, stop))


def _runs_of(cells: NDArray[np.int64]) -> Iterator[Run]:
    steps = np.diff(cells)
    turns = [*(np.flatnonzero(np.diff(steps)) + 1).tolist(), len(steps)]
    start = 0
    while start < len(cells):
        if start < len(steps) and abs(steps[start]) <= 1:
            length = turns[bisect.bisect_right(turns, start)] + 1 - start
            yield Run(int(cells[start]), length, int(steps[start]))
        else:
            length = 1
            yield Run(int(cells[start]), 1)
        start += length


def _backward_piece(request: Request, axis: Axis, start: int, stop: int) -> Piece:
    """Take every window that touches the cells; the end pieces take those that touch none."""
    at_start, at_end = start == 0, stop == axis.size
    first = 0 if at_start else (start + axis.before - axis.span) // axis.stride + 1
    first = min(max(first, 0), axis.windows - 1)
    last = axis.windows if at_end else -(-(stop + axis.before) // axis.stride)
    last = min(max(last, first + 1), axis.windows)
    if request.pad_mode == "wrap" and (at_start or at_end):
        return _wrapping_piece(axis, start, stop, first, last)
    part = axis._replace(windows=last - first)
    near = first * axis.stride - axis.before
    low, high, limit = start, stop, axis.high
    if request.operation == "lp_pool_backward":
        # A window's norm needs all of its cells.
        low, high = max(min(start, near), 0), min(max(stop, near + part.reach), axis.size)
    elif request.pad_mode != "constant":
        # A neighbour's cells must not pass for padding, which would be folded back in.
        low = 0 if at_start else min(start, near)
        if not at_end:
            high = limit = max(stop, near + part.reach)
    after = limit - high if high > limit else max(near + part.reach - high, 0)
    part = part._replace(size=high - low, before=low - near, after=after)
    keep = slice(start - low, stop - low)
    return Piece((part,), _between(low, high), _between(first, last), keep)


def _wrapping_piece(axis: Axis, start: int, stop: int, first: int, last: int) -> Piece:
    """Bring the far end near, by cutting whole strides out of the middle of the axis."""
    margin = max(folded_margin(axis), axis.span)
    if start == 0:
        gap = last
        resume = min((axis.high - margin + axis.before) // axis.stride, axis.windows)
    else:
        gap = min(-(-(axis.low + margin + axis.before) // axis.stride) + 1, first)
        resume = first
    skipped = max(resume - gap, 0)
    part = axis._replace(size=axis.size - skipped * axis.stride, windows=axis.windows - skipped)
    keep = slice(0, stop) if start == 0 else slice(part.size - (stop - start), part.size)
    windows = (*_between(0, gap), *_between(gap + skipped, axis.windows))
    return Piece((part,), _between(0, part.size), windows, keep)
