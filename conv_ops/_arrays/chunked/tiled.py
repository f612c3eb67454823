"""The usual graph: one task for each chunk of the result, which reads its cells and a halo."""

import itertools
from typing import Any

from dask.task_spec import Task

from ... import _dtypes as dtypes
from .graph import Graph, Reader, lengths_at, places_in, runs_between
from .grid import Grid, Name, axis_names
from .local import Job
from .pieces import piece_of
from .tasks import run_piece, run_weight_gradient


def build(grid: Grid, backend: str | None) -> list[Any]:
    """Return the lazy results of the grid's request."""
    graph, edges, first = Graph(grid, backend), grid.edges, grid.steps[0]
    pieces = {
        name: [piece_of(grid.steps, name[1], *ends) for ends in itertools.pairwise(edges[name])]
        for name in grid.spatial
    }
    readers = []
    for array, (role, _, _) in zip(grid.arrays, first.inputs, strict=True):
        runs = {name: runs_between(edges[name]) for name in grid.leading}
        for name, along in pieces.items():
            runs[name] = [piece.cells if role == "image" else piece.windows for piece in along]
        readers.append(Reader(graph, array, axis_names(first, role, array.ndim), runs))

    def arguments_at(place: dict[Name, int]) -> tuple[Any, ...]:
        job = Job(grid.steps, grid.frame(lengths_at(edges, place)), backend)
        share = tuple(along[place[name]] for name, along in pieces.items())
        return job, share, *(reader.at(place) for reader in readers)

    if first.operation != "conv_weight_backward":
        return graph.results(edges, lambda place: (run_piece, *arguments_at(place)))
    _, shape, dtype = first.outputs[0]
    places = list(places_in(edges))
    for number, place in enumerate(places):
        key = (graph.name, number, *[0] * len(shape))
        graph.tasks[key] = Task(key, run_weight_gradient, *arguments_at(place))
    wide = dtypes.accumulator(dtype)
    shares = graph.array(graph.name, [(1,) * len(places), *((size,) for size in shape)], wide)
    return [shares.sum(axis=0).astype(dtype)]
