"""`max_unpool`, whose indices may name any chunk of the plane: a shuffle of sparse records.

Each round sorts the records by one more digit of their chunk's number, so the graph grows as
`chunks * log(chunks)` and no task holds a plane.
"""

import math
import operator
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ... import _dtypes as dtypes
from ..._planning.frame import Frame
from ..._window import adaptive_window
from .graph import Graph, Reader, lengths_at, places_in, runs_between
from .grid import Grid, Name, axis_names, lengths_of
from .indices import block_shape, coordinates, flat_positions, refuse_outside
from .local import Job, join, masked_like, unmasked

_RADIX = 4


class _Records(NamedTuple):
    """Values, where they go, and their rank in the input, since the last one stays."""

    #: The chunk's number times the cells of the largest chunk, plus the position in such a chunk.
    targets: Any
    ranks: Any
    values: Any


def build(grid: Grid, backend: str | None) -> list[Any]:
    """Return the lazy result of the grid's request."""
    graph, edges, request = Graph(grid, backend), grid.edges, grid.request
    sources = {name: sorted(set(grid.given[name])) for name in grid.spatial}
    sources = {name: cuts if len(cuts) > 1 else [0, 0] for name, cuts in sources.items()}
    runs = {name: runs_between(cuts) for name, cuts in (edges | sources).items()}
    names = axis_names(request, "pooled", grid.arrays[0].ndim)
    readers = [Reader(graph, array, names, runs) for array in grid.arrays]
    source_places, cuts = list(places_in(sources)), [edges[name] for name in grid.spatial]
    counts = [len(one) - 1 for one in cuts]
    longest = [max(lengths_of(one)) for one in cuts]
    most = max(len(source_places), math.prod(counts))

    def job_at(planes: tuple[tuple[Name, int], ...]) -> Job:
        return Job(grid.steps, grid.frame(lengths_at(edges, dict(planes))), backend)

    def inbox(planes: Any, width: int, group: int, residue: int) -> list[Any]:
        """The records for chunks `group * width` on, from sources `residue` modulo `width`."""
        if width >= most:
            place = source_places[residue]
            origin = [sources[name][number] for name, number in place.items()]
            blocks = [reader.at(place | dict(planes)) for reader in readers]
            return [graph.add("records", _records, job_at(planes), cuts, origin, *blocks)]
        senders = range(residue, min(len(source_places), width * _RADIX), width)
        outboxes = [outbox(planes, width * _RADIX, group // _RADIX, one) for one in senders]
        return [graph.add("shuffle", operator.getitem, one, group % _RADIX) for one in outboxes]

    @cache
    def outbox(planes: Any, width: int, group: int, residue: int) -> Any:
        frame = job_at(planes).frame
        cells = math.prod((*frame.batch, *frame.channel, *longest))
        received = inbox(planes, width, group, residue)
        return graph.add("split", _split, cells * width * group, cells * width // _RADIX, *received)

    def task_at(place: dict[Name, int]) -> tuple[Any, ...]:
        planes = tuple((name, place[name]) for name in grid.leading)
        number = int(np.ravel_multi_index([place[name] for name in grid.spatial], counts))
        lengths = lengths_at(edges, place)
        sizes = [lengths[name] for name in grid.spatial]
        return _place, job_at(planes), number, longest, sizes, *inbox(planes, 1, number, 0)

    return graph.results(edges, task_at)


def _records(
    job: Job, cuts: Sequence[list[int]], origin: Sequence[int], values: Any, indices: Any
) -> _Records:
    window = job.request.window
    indices = unmasked(job.request, values, indices)[1].astype(dtypes.INDEX, copy=False)
    used = (indices >= 0) & (indices < math.prod(window.size))
    refuse_outside(job, indices, used)
    chunk, local, windows = 0, [], []
    for number, coordinate in enumerate(coordinates(np.maximum(indices, 0), window.size)):
        starts = np.asarray(cuts[number][:-1], like=indices)
        place = _sorted_into(starts, coordinate)
        chunk = chunk * len(starts) + place
        local.append(coordinate - starts[place])
        length = indices.shape[job.first_axis(indices) + number]
        windows.append(job.along(number, origin[number] + np.arange(length), indices))
    longest = [max(lengths_of(one)) for one in cuts]
    cells = math.prod(block_shape(job, indices, longest))
    targets = chunk * cells + flat_positions(job, indices, local, longest)
    ranks = flat_positions(job, indices, windows, window.windows)
    return _where(used.ravel(), _Records(targets.ravel(), ranks.ravel(), values.ravel()))


def _sorted_into(starts: Any, values: Any) -> Any:
    """Return the last of `starts` at or below each value: one number, if that serves them all."""
    if values.size:
        ends = np.searchsorted(starts, np.stack([values.min(), values.max()]), side="right")
        if ends[0] == ends[1]:
            return ends[0] - 1
    return np.searchsorted(starts, values, side="right") - 1


def _where(chosen: Any, records: _Records) -> _Records:
    if chosen.all():
        return records
    places = np.flatnonzero(chosen)
    return _Records(*(field[places] for field in records))


def _joined(parts: Sequence[_Records]) -> _Records:
    filled = [part for part in parts if part.targets.size] or [parts[0]]
    return filled[0] if len(filled) == 1 else _Records(*map(join, zip(*filled, strict=True)))


def _split(first: int, span: int, *parts: _Records) -> list[_Records]:
    """Sort records into runs of `span` targets, from target `first`."""
    records = _joined(parts)
    starts = np.asarray([first + span * digit for digit in range(_RADIX)], like=records.targets)
    digits = _sorted_into(starts, records.targets)
    return [_where(digits == digit, records) for digit in range(_RADIX)]


def _place(
    job: Job, number: int, longest: Sequence[int], sizes: Sequence[int], *parts: _Records
) -> Any:
    """Unpool the records that reached a chunk, as one long signal."""
    records, frame = _joined(parts), job.frame
    shape = frame.shape_of(job.over(adaptive_window(longest, longest).axes), "image")
    cells, order = math.prod(shape), np.argsort(records.ranks, kind="stable")
    if order.size:
        signal = job._replace(frame=Frame((), (1,), (), False))
        request = signal.over(adaptive_window([cells], [order.size]).axes, channels_last=False)
        (flat,) = signal.run(
            [request], records.values[order], records.targets[order] - number * cells
        )
    else:
        zeros = np.zeros(cells, job.request.result_dtype, like=records.values)
        flat = masked_like([records.values], zeros)
    block = flat.reshape(shape)
    return block[(*[slice(None)] * job.first_axis(block), *map(slice, sizes))]
