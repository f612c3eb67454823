"""Some of an axis's adaptive windows, which are not themselves an adaptive axis.

They come in two lengths at most, and those of one length, laid end to end, are a plain pool.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._window import adaptive_window
from .graph import blank_like
from .indices import in_plane
from .local import Job
from .pieces import Piece, data_taps


class _Group(NamedTuple):
    """Windows that one request can pool, and the cells of the plane that they read."""

    cells: Any
    windows: int
    places: Any = None


def pool(job: Job, pieces: Sequence[Piece], block: Any) -> tuple[Any, ...]:
    """Return the results for the pieces' windows, given the block of their cells."""
    groups = [_groups(piece) for piece in pieces]

    def pool_from(block: Any, chosen: tuple[_Group, ...]) -> tuple[Any, ...]:
        if (number := len(chosen)) == len(pieces):
            return _pool_evenly(job, chosen, block)
        if groups[number][0].places is None:
            return pool_from(block, (*chosen, groups[number][0]))
        axis, piece = job.first_axis(block) + number, pieces[number]
        parts = [
            pool_from(block.take(group.cells - piece.cells[0].first, axis), (*chosen, group))
            for group in groups[number]
        ]
        results = []
        for same in zip(*parts, strict=True):
            shape = list(same[0].shape)
            shape[axis] = piece.windows[0].length
            results.append(blank_like(same, shape))
            for group, part in zip(groups[number], same, strict=True):
                results[-1][(*[slice(None)] * axis, group.places)] = part
        return tuple(results)

    return pool_from(block, ())


def _groups(piece: Piece) -> list[_Group]:
    (axis,), (cells,), (windows,) = piece.axes, piece.cells, piece.windows
    if cells.length * axis.windows == windows.length * axis.size:
        return [_Group(range(cells.first, cells.first + cells.length), windows.length)]
    first, lengths = data_taps(axis, windows)
    groups = []
    for length in np.unique(lengths):
        places = np.flatnonzero(lengths == length)
        groups.append(
            _Group((first[places, None] + np.arange(length)).ravel(), len(places), places)
        )
    return groups


def _pool_evenly(job: Job, groups: Sequence[_Group], block: Any) -> tuple[Any, ...]:
    cells = [group.cells for group in groups]
    window = adaptive_window([len(one) for one in cells], [group.windows for group in groups])
    values, *indices = job.run([job.over(window.axes)], block)
    return values, *(in_plane(job, one, cells) for one in indices)
