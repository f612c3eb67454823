"""Build one layer of a Dask graph, in which a task is sent only the cells that it reads."""

import bisect
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np
from dask.array.chunk import getitem
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from .grid import Grid, Name, edges_of, lengths_of
from .local import masked_like
from .pieces import Run


class Part(NamedTuple):
    """Cells `start` to `stop` of one chunk, which fill `length` places as a `Run` does."""

    chunk: int
    start: int
    stop: int
    length: int
    step: int


#: Where some positions along one axis lie among the chunks.
Route: TypeAlias = tuple[Part, ...]


def route_to(edges: Sequence[int], runs: Sequence[Run]) -> Route:
    """Find `runs` along an axis whose chunks have these `edges`."""
    parts = [part for run in runs if run.length for part in _parts(edges, run)[:: run.step or 1]]
    return tuple(parts) or (Part(0, 0, 0, 0, 1),)


def _parts(edges: Sequence[int], run: Run) -> list[Part]:
    low, last = sorted((run.first, run.first + (run.length - 1) * run.step))
    parts = []
    for chunk in range(bisect.bisect_right(edges, low) - 1, bisect.bisect_right(edges, last)):
        start, stop = max(low, edges[chunk]), min(last + 1, edges[chunk + 1])
        if start < stop:
            length = stop - start if run.step else run.length
            parts.append(Part(chunk, start - edges[chunk], stop - edges[chunk], length, run.step))
    return parts


def runs_between(edges: Sequence[int]) -> list[tuple[Run, ...]]:
    """Return the run of each chunk."""
    return [(Run(start, stop - start),) for start, stop in itertools.pairwise(edges)]


def blank_like(arrays: Sequence[Any], shape: Sequence[int]) -> Any:
    """Return a new array, on the same device, that can take the cells and masks of `arrays`."""
    blank = np.empty(tuple(shape), arrays[0].dtype, like=arrays[0])
    for array in arrays:
        if isinstance(array, np.ma.MaskedArray):
            return np.ma.MaskedArray(blank, mask=False, fill_value=array.fill_value)
    return blank


def assemble(routes: Sequence[Route], *sources: Any) -> Any:
    """Join the parts that `routes` names. Each source is a whole chunk, or the part already cut."""
    views = []
    for parts, source in zip(itertools.product(*routes), sources, strict=True):
        if source.shape != tuple(part.stop - part.start for part in parts):
            source = source[tuple(slice(part.start, part.stop) for part in parts)]
        views.append(source[tuple(slice(None, None, part.step or 1) for part in parts)])
    edges = [edges_of([part.length for part in route]) for route in routes]
    shape = tuple(cuts[-1] for cuts in edges)
    if len(views) == 1 and views[0].shape == shape:
        return views[0]
    block = blank_like(views, shape)
    places = itertools.product(*(itertools.starmap(slice, itertools.pairwise(e)) for e in edges))
    for place, view in zip(places, views, strict=True):
        block[place] = view
    return block


class Graph:
    """The tasks of one call. Equal calls on equal arrays get equal keys."""

    def __init__(self, grid: Grid, backend: str | None) -> None:
        self.grid, self.tasks = grid, dict[Any, Any]()
        names = [array.name for array in grid.arrays]
        self.token = tokenize(repr(grid.steps), names, grid.budget, backend)
        self.name = f"{grid.request.operation}-{self.token}"
        self._halos: dict[Any, TaskRef] = {}

    def add(self, label: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """Add a task that is not a chunk of the result."""
        key = (f"{self.grid.request.operation}-{label}-{self.token}", len(self.tasks))
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def read(self, array: Any, routes: Sequence[Route]) -> Any:
        """Return a task argument that stands for the cells of `array` along `routes`."""
        sources, name, chunks = [], array.name, array.chunks
        for parts in itertools.product(*routes):
            key = (name, *(part.chunk for part in parts))
            wanted = math.prod(part.stop - part.start for part in parts)
            whole = math.prod(map(operator.getitem, chunks, key[1:]))
            if 2 * wanted > whole or not whole:
                sources.append(TaskRef(key))
                continue
            # Cut where the chunk lives, so that only the halo crosses to another worker.
            if (key, parts) not in self._halos:
                index = tuple(slice(part.start, part.stop) for part in parts)
                self._halos[key, parts] = self.add("halo", getitem, TaskRef(key), index)
            sources.append(self._halos[key, parts])
        if len(sources) == 1 and wanted == whole and all(part.step == 1 for part in parts):
            return sources[0]
        return Task(None, assemble, tuple(routes), *sources)

    def array(self, name: str, chunks: Sequence[Sequence[int]], dtype: np.dtype) -> Any:
        """Return the array whose chunks are the tasks called `name`."""
        metas = [array._meta for array in self.grid.arrays]
        like = next((meta for meta in metas if type(meta) is not np.ndarray), metas[0])
        meta = masked_like(metas, np.empty((0,) * len(chunks), dtype, like=like))
        graph = HighLevelGraph.from_collections(name, self.tasks, self.grid.arrays)
        return da.Array(graph, name, tuple(chunks), meta=meta)

    def results(
        self, edges: dict[Name, list[int]], task_at: Callable[[dict[Name, int]], tuple[Any, ...]]
    ) -> list[Any]:
        """Return the request's results; `task_at` gives each chunk's function and arguments."""
        outputs = self.grid.request.outputs
        axes = self.grid.result_axes(outputs[0].role)
        chunks = [lengths_of(edges.get(name, (0, size))) for name, size in axes.items()]
        for place in places_in(edges):
            key = (self.name, *(place.get(name, 0) for name in axes))
            self.tasks[key] = Task(key, *task_at(place))
        whole = self.array(self.name, chunks, outputs[0].dtype)
        if len(outputs) == 1:
            return [whole]
        # Indices are never masked.
        metas = [whole._meta, np.empty(whole._meta.shape, outputs[1].dtype, like=whole._meta)]
        return [whole.map_blocks(operator.getitem, n, meta=meta) for n, meta in enumerate(metas)]


def places_in(edges: dict[Name, list[int]]) -> Iterator[dict[Name, int]]:
    """Yield each task's number along every axis of a grid."""
    for numbers in itertools.product(*(range(len(cuts) - 1) for cuts in edges.values())):
        yield dict(zip(edges, numbers, strict=True))


def lengths_at(edges: dict[Name, list[int]], place: dict[Name, int]) -> dict[Name, int]:
    """Return a task's length along every axis of a grid."""
    return {name: edges[name][at + 1] - edges[name][at] for name, at in place.items()}


class Reader:
    """Reads one array for every task, given the runs that the tasks need along each axis."""

    def __init__(
        self, graph: Graph, array: Any, names: Sequence[Name], runs: dict[Name, list[Any]]
    ) -> None:
        self.graph, self.array = graph, array
        self.names = [name if name in runs else None for name in names]
        self.routes = []
        for name, edges in zip(names, map(edges_of, array.chunks), strict=True):
            wanted = runs.get(name) or runs_between((0, edges[-1]))
            self.routes.append([route_to(edges, one) for one in wanted])

    def at(self, place: dict[Name, int]) -> Any:
        """Return the task argument for one place in the grid."""
        pairs = zip(self.names, self.routes, strict=True)
        return self.graph.read(self.array, [one[place[name] if name else 0] for name, one in pairs])
