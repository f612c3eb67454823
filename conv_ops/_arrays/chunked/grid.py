"""Choose a result's chunks: one for each of the input's, unless that is too large or too small."""

import bisect
import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import dask
from dask.utils import parse_bytes

from ..._planning.frame import Frame
from ..._request import Request
from ..._window import Axis
from .pieces import folded_margin, makes_image, piece_of

#: A group of axes, as in `Request.groups_of`, and a place in that group.
Name: TypeAlias = tuple[str, int]

#: Below this, a task costs more to schedule than to run.
SMALL_CHUNK_BYTES = 1 << 20
# A cut that leaves a task with more than this share of its bytes is not worth making.
_WORTHWHILE = 0.8


def axis_names(request: Request, role: str, ndim: int) -> list[Name]:
    """Name the axes of an operand that has the caller's own batch and channel axes."""
    counts = {group: len(sizes) for group, sizes in request.groups_of(role).items()}
    if "n" not in counts:
        return [("whole", number) for number in range(ndim)]
    others = ndim - counts["o"] - counts.get("k", 0)
    counts |= {"n": max(others - 1, 0), "c": min(others, 1)}
    return [(group, number) for group, count in counts.items() for number in range(count)]


def edges_of(chunks: Sequence[int]) -> list[int]:
    """Return where each chunk starts, and then where the last one ends."""
    return [0, *itertools.accumulate(map(int, chunks))]


def lengths_of(edges: Sequence[int]) -> tuple[int, ...]:
    """Return the length of each chunk."""
    return tuple(stop - start for start, stop in itertools.pairwise(edges))


class Grid:
    """The batch, channel and spatial axes along which a call is cut into tasks."""

    def __init__(self, steps: tuple[Request, ...], arrays: Sequence[Any]) -> None:
        self.steps, self.request, self.arrays = steps, steps[-1], arrays
        roles = [operand.role for operand in steps[0].inputs]
        # The result follows the image's chunks where there is an image.
        self.role = "image" if "image" in roles else roles[0]
        guide = arrays[roles.index(self.role)]
        names = axis_names(steps[0], self.role, guide.ndim)
        #: The edges of that array's chunks.
        self.given = {n: edges_of(chunks) for n, chunks in zip(names, guide.chunks, strict=True)}
        self.spatial = [("o", number) for number in range(self.request.window.rank)]
        self.batch = [name for name in names if name[0] == "n"]
        self.has_channel = ("c", 0) in names
        mixes_channels = self.request.operation.startswith("conv")
        self.leading = self.batch + [("c", 0)] * (self.has_channel and not mixes_channels)
        largest = max(math.prod(array.chunksize) * array.itemsize for array in arrays)
        #: The most bytes in one chunk of the result.
        self.budget = max(parse_bytes(dask.config.get("array.chunk-size")), largest)

    @cached_property
    def edges(self) -> dict[Name, list[int]]:
        """The edges of the tasks along each axis, counted in positions of the result."""
        edges = {name: _between_ends(self.given[name], self.size(name)) for name in self.leading}
        edges |= {name: self._spatial_edges(name) for name in self.spatial}
        longest = self._affordable({name: max(lengths_of(cuts)) for name, cuts in edges.items()})
        for name, cuts in edges.items():
            step = max(longest[name], 1)
            inner = (edge for pair in itertools.pairwise(cuts) for edge in range(*pair, step))
            edges[name] = self._allowed(name, list(inner))
        return edges

    @property
    def cuts_planes(self) -> bool:
        """Whether the result has several chunks along some spatial axis."""
        return any(len(self.edges[name]) > 2 for name in self.spatial)

    def size(self, name: Name) -> int:
        """Return the result's length along an axis of the grid."""
        if name[0] != "o":
            return self.given[name][-1]
        axis = self.request.window.axes[name[1]]
        return axis.size if makes_image(self.request) else axis.windows

    def longest(self, name: Name) -> int:
        """Return the length of the input's longest chunk along an axis."""
        return max(lengths_of(self.given[name]))

    def frame(self, lengths: dict[Name, int]) -> Frame:
        """Return the batch and channel axes of a task that has these `lengths`."""
        channel = (lengths.get(("c", 0), self.request.channels),) * self.has_channel
        batch = tuple(lengths[name] for name in self.batch)
        return Frame(batch, channel, (), self.request.channels_last)

    def result_axes(self, role: str) -> dict[Name, int]:
        """Return the name and length of each axis of a result."""
        frame = self.frame({name: self.size(name) for name in self.leading})
        shape = frame.shape_of(self.request, role)
        return dict(zip(axis_names(self.request, role, len(shape)), shape, strict=True))

    def _axis(self, name: Name) -> Axis:
        """Return an axis's geometry, with any padding step folded back into it."""
        source, axis = self.steps[0].window.axes[name[1]], self.request.window.axes[name[1]]
        return axis._replace(size=source.size, before=source.before, after=source.after)

    def _spatial_edges(self, name: Name) -> list[int]:
        axis, edges = self._axis(name), self.given[name][1:-1]
        # A window belongs with the cell that lines it up with the input under same padding.
        shift = min(max(axis.before, 0), axis.span - 1) - axis.before
        cells, windows = (axis.size, axis.windows) if axis.adaptive else (axis.stride, 1)
        halo = max(axis.span - axis.stride, 0)
        if not makes_image(self.request):
            edges = [-((shift - edge) * windows // max(cells, 1)) for edge in edges]
            halo = -(-halo // axis.stride)
        elif self.role != "image":
            edges = [edge * cells // max(windows, 1) + shift for edge in edges]
        # A task is no thinner than its halo, so it reads a bounded multiple of its own cells.
        kept = [0]
        for edge in edges:
            if edge - kept[-1] >= halo:
                kept.append(edge)
        return _between_ends(kept, self.size(name))

    def _allowed(self, name: Name, edges: list[int]) -> list[int]:
        if name[0] == "o" and makes_image(self.request) and self.request.pad_mode != "constant":
            # Only the end chunks take what is folded back from the padding.
            axis = self._axis(name)
            low, high = axis.low + folded_margin(axis), axis.high - folded_margin(axis)
            edges = edges[bisect.bisect_left(edges, low) : bisect.bisect_right(edges, high)]
        return _between_ends(edges, self.size(name))

    def _affordable(self, lengths: dict[Name, int]) -> dict[Name, int]:
        """Halve a task until it fits the budget, first along the axes that need no halo."""
        free = self.batch if self.request.channels_last else self.leading
        while (cost := self._cost(lengths)) > self.budget:
            others = sorted((n for n in lengths if n not in free), key=lambda n: -lengths[n])
            halved = (lengths | {name: -(-lengths[name] // 2)} for name in (*free, *others))
            smaller = next((one for one in halved if self._cost(one) <= cost * _WORTHWHILE), None)
            if smaller is None:
                break
            lengths = smaller
        return lengths

    def _cost(self, lengths: dict[Name, int]) -> int:
        """Return the bytes of a task's result, or half of an input's, which has a halo."""
        if 0 in lengths.values():
            return 0
        cells = windows = made = 1
        for name in self.spatial:
            start = (self.size(name) - lengths[name]) // 2
            piece = piece_of(self.steps, name[1], start, start + lengths[name])
            cells *= sum(run.length for run in piece.cells)
            windows *= sum(run.length for run in piece.windows)
            made *= lengths[name]
        request, frame = self.request, self.frame(lengths)
        channels = math.prod(frame.channel) if ("c", 0) in lengths else request.channels
        per_position = {
            **dict.fromkeys(("image", "pooled", "indices"), channels),
            "columns": channels * math.prod(request.window.kernel),
            "convolved": request.filters,
        }
        costs = [(operand, made) for operand in request.outputs]
        for operand in self.steps[0].inputs:
            costs.append((operand, (cells if operand.role == "image" else windows) // 2))
        return math.prod(frame.batch) * max(
            per_position.get(operand.role, 0) * positions * operand.dtype.itemsize
            for operand, positions in costs
        )


def _between_ends(edges: Sequence[int], size: int) -> list[int]:
    return [0, *sorted({edge for edge in edges if 0 < edge < size}), size]


def merge_small_chunks(grid: Grid, results: list[Any]) -> list[Any]:
    """Join the small chunks that pooling leaves, but into none longer than the input's."""
    if grid.request.outputs[0].role not in ("pooled", "convolved"):
        return results
    first, names = results[0], list(grid.result_axes(grid.request.outputs[0].role))
    chunks = list(first.chunks)
    least = min(SMALL_CHUNK_BYTES, grid.budget // 2) // max(result.itemsize for result in results)
    while math.prod(map(max, chunks)) < least:
        joined = {}
        for name in grid.spatial:
            edges = edges_of(chunks[place := names.index(name)])
            pairs = lengths_of(_between_ends(edges[::2], edges[-1]))
            if len(edges) > 2 and max(pairs) <= grid.longest(name):
                joined[place] = pairs
        if not joined:
            break
        place = min(joined, key=lambda place: max(joined[place]))
        chunks[place] = joined[place]
    return [result.rechunk(tuple(chunks), method="tasks") for result in results]
