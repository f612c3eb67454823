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
    return _forward_piece(steps, number, start, stop)


def data_taps(axis: Axis, windows: Run) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return `axis.data_taps()` for some windows only."""
    if axis.adaptive:
        first, count = (whole[windows.first :][: windows.length] for whole in axis.data_taps())
        return first, count
    part, (cells,) = forward_axis(axis, windows)
    first, count = part.data_taps()
    return first + cells.first, count


def forward_axis(axis: Axis, windows: Run) -> tuple[Axis, tuple[Run, ...]]:
    """Return some sliding windows as an axis with the same divisors, and that axis's cells."""
    band = band_of(axis, slice(windows.first, windows.first + windows.length))
    # A band counts overhang as padding, which an average's divisor must not.
    end = windows.first * axis.stride + band.axis.reach - axis.before
    overhang = max(end - axis.size - axis.after, 0)
    part = band.axis._replace(after=band.axis.after - overhang)
    return part, _between(band.cells.start, band.cells.stop)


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


def _forward_piece(steps: Sequence[Request], number: int, start: int, stop: int) -> Piece:
    """Work back from the last step's windows to the first step's cells."""
    windows = wanted = _between(start, stop)
    local = []
    for step in reversed(steps):
        axis, (run,) = step.window.axes[number], wanted
        if step.pad_mode == "constant":
            part, wanted = forward_axis(axis, run)
        else:
            part, wanted = _axis_with_padding_as_cells(axis, run, step.pad_mode)
        local.append(part)
    return Piece(tuple(reversed(local)), wanted, windows)


def _axis_with_padding_as_cells(
    axis: Axis, windows: Run, pad_mode: str
) -> tuple[Axis, tuple[Run, ...]]:
    reach = axis._replace(windows=windows.length).reach
    start = windows.first * axis.stride - axis.before
    low, high = (min(max(end, start), start + reach) for end in (axis.low, axis.high))
    head, tail = (
        _runs_of(axis.source_of(np.arange(*ends, dtype=np.int64), pad_mode))
        for ends in ((start, low), (high, start + reach))
    )
    part = axis._replace(size=reach, windows=windows.length, before=0, after=0)
    return part, (*head, *_between(low, high), *tail)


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
