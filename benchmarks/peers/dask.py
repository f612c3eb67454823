"""Dask: `coarsen` for windows that tile, and its sliding window view for the rest."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import compute

from .. import machine
from ..case import Contender
from ..problem import Problem
from .numpy import divisors, neutral, pad_widths, window_view

_REDUCERS = {"max_pool": np.max, "min_pool": np.min, "sum_pool": np.sum, "avg_pool": np.mean}


def offers(problem: Problem, arrays: Sequence[np.ndarray]) -> Iterator[Contender]:
    reducer: Any = _REDUCERS.get(problem.operation)
    if problem.options.keys() - {"layout"} or not (reducer or problem.operation == "im2col"):
        return

    def by_view(x: Any) -> Any:
        if any(problem.padding):
            x = da.pad(x, pad_widths(problem), constant_values=neutral(problem))
        if reducer is None:
            return window_view(problem, x, problem.layout)
        windows = window_view(problem, x, "nock" if problem.channels_last else "ncok")
        taps = tuple(range(-problem.rank, 0))
        return (
            windows.sum(taps) / divisors(problem) if reducer is np.mean else reducer(windows, taps)
        )

    def by_coarsen(x: Any) -> Any:
        return da.coarsen(reducer, x, dict(zip(problem.spatial_axes, problem.kernel, strict=True)))

    yield computed(
        "dask", by_coarsen if reducer and problem.is_tiling else by_view, problem, arrays
    )


def computed(
    name: str, function: Callable[..., Any], problem: Problem, arrays: Sequence[np.ndarray]
) -> Contender:
    """A contender that builds and computes a graph, on arrays cut in two along each window axis."""
    axes = problem.spatial_axes
    if problem.operation == "col2im":
        axes = tuple(problem.permutation(problem.layout, "onck")[: problem.rank])
    lazy = [
        da.from_array(array, {axis: -(-array.shape[axis] // 2) for axis in axes}, name=False)
        for array in arrays
    ]

    def run() -> Any:
        (result,) = compute(function(*lazy), num_workers=machine.threads())
        return result

    return Contender(name, run)
