"""Tables of which source cells belong to each output cell, as `shaders/runs.wgsl` reads them.

Positions are worked out here in 64 bits, so a shader knows no padding rule and cannot overflow.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conv_ops import Axis, Request

NONE = 2**32 - 1


class Table:
    """Words that are joined into one buffer. Arithmetic on them wraps, as WGSL's does."""

    def __init__(self) -> None:
        self._parts: list[np.ndarray] = []

    def __len__(self) -> int:
        return sum(part.size for part in self._parts)

    def add(self, integers: np.ndarray) -> int:
        """Append `integers`, and return where they start."""
        start = len(self)
        self._parts.append(integers.astype(np.uint32).ravel())
        return start

    def words(self) -> np.ndarray:
        """Return the whole table."""
        return np.concatenate(self._parts)


class Runs(NamedTuple):
    """Along one axis, position `i` reads the `length[i]` offsets `first[i] + step * entry`."""

    first: np.ndarray
    length: np.ndarray
    step: int
    #: If given, the run holds places in this array, which holds the offsets.
    listed: np.ndarray | None = None
    #: This axis's factor of each position's divisor.
    divisors: np.ndarray | None = None


def cells_of_windows(axis: Axis, stride: int) -> Runs:
    """Return the image cells that each window reads."""
    first, count = axis.data_taps()
    return Runs(first * stride, count, min(axis.dilation, max(axis.size, 1)) * stride)


def windows_of_cells(axis: Axis, stride: int) -> Runs:
    """Return the windows that read each image cell."""
    first, count, step = axis.covering_windows()
    return Runs(first * stride, count, step * stride)


def own_cell(positions: int, stride: int) -> Runs:
    """Return runs in which each position reads itself."""
    return Runs(np.arange(positions) * stride, np.ones(positions, np.int64), stride)


def whole_axis(axis: Axis) -> Runs:
    """Return runs in which each window holds every position."""
    return Runs(np.zeros(axis.windows, np.int64), np.full(axis.windows, axis.size), 1)


def columns_of_cells(axis: Axis, tap_stride: int, window_stride: int, pad_mode: str) -> Runs:
    """Return the entries of the columns that im2col copies from each image cell."""
    if pad_mode == "constant":
        window, count, step = axis.covering_windows()
        tap = (np.arange(axis.size) + axis.before - window * axis.stride) // axis.dilation
        step = step * window_stride - step * axis.stride // axis.dilation * tap_stride
        return Runs(tap * tap_stride + window * window_stride, count, step)
    cells = axis.sources(pad_mode).ravel()
    tap, window = np.divmod(np.argsort(cells, kind="stable"), axis.windows)
    count = np.bincount(cells, minlength=axis.size)
    return Runs(count.cumsum() - count, count, 1, tap * tap_stride + window * window_stride)


def most_taps(axes: Sequence[Runs]) -> int:
    """Return the most source cells that any one cell reads."""
    return math.prod(int(runs.length.max(initial=0)) for runs in axes)


def packed(
    request: Request, source: str, axes: Sequence[Runs], options: int
) -> tuple[list[int], np.ndarray]:
    """Return WGSL's `Geometry` and the table, for reading the operand with the role `source`."""
    sizes, strides = request.groups_of(source), request.strides_of(source)
    inner = "k" if source == "columns" else "o"
    # Past these bounds, every power of a float32 is already 0, 1 or infinite.
    p = np.float32(min(max(request.p, 1e-30), 1e30))
    geometry = [
        *((1, request.channels) if request.channels_last else (request.channels, 1)),
        *(strides["n"][0], strides["c"][0], strides[inner][-1], math.prod(sizes[inner])),
        *(options, int(p.view(np.uint32))),
    ]
    table = Table()
    for runs, size in zip(axes, request.window.size, strict=True):
        first = runs.first if runs.listed is None else runs.first + table.add(runs.listed)
        start = table.add(np.stack([first, runs.length], axis=1))
        divisors = NONE
        if runs.divisors is not None:
            divisors = table.add(runs.divisors.astype(np.float32).view(np.uint32))
        geometry += [len(first), start, runs.step % 2**32, divisors, size, 0, 0, 0]
    return geometry, table.words()
