"""Pools whose windows are larger than the chunks: pool each chunk, and then those results."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _dtypes as dtypes
from ..._request import Request
from ..._window import adaptive_window
from .graph import Graph, lengths_at, route_to, runs_between
from .grid import SMALL_CHUNK_BYTES, Grid, Name, axis_names
from .indices import in_plane
from .local import Job, join
from .pieces import Run

_EXTREMES = ("max_pool", "min_pool")


def applies(grid: Grid) -> bool:
    """Whether the request has a few large windows, and a result that their parts determine."""
    request = grid.request
    if len(grid.steps) > 1 or request.operation not in (
        *_EXTREMES,
        "sum_pool",
        "avg_pool",
        "lp_pool",
    ):
        return False
    may_wrap = request.checked_range and dtypes.is_integer(request.dtype)
    if may_wrap and request.dtype.itemsize == 8:
        return False
    cells = 1
    for name, axis in zip(grid.spatial, request.window.axes, strict=True):
        stride = axis.size // axis.windows if axis.adaptive else axis.stride
        length = stride if axis.adaptive else min(axis.kernel, axis.high - axis.low)
        is_one_of_few = axis.windows == 1 or 2 * stride >= max(length, grid.longest(name))
        if not is_one_of_few or axis.dilation > 1 or axis.has_empty_window():
            return False
        cells *= length
    planes = math.prod(map(grid.longest, grid.leading))
    is_large = planes * cells * request.dtype.itemsize > min(grid.budget, SMALL_CHUNK_BYTES)
    return is_large and cells > math.prod(map(grid.longest, grid.spatial))


def build(grid: Grid, backend: str | None) -> list[Any]:
    """Return the lazy results of the grid's request."""
    graph, request, (x,) = Graph(grid, backend), grid.request, grid.arrays
    edges = {name: sorted(set(grid.given[name])) for name in grid.leading}
    routes = {
        name: [route_to(grid.given[name], runs) for runs in runs_between(cuts)]
        for name, cuts in edges.items()
    }
    counts, divisors = {}, request.divisors()
    for name, axis in zip(grid.spatial, request.window.axes, strict=True):
        first, counts[name] = (values.tolist() for values in axis.data_taps())
        edges[name] = list(range(axis.windows + 1))
        routes[name] = [route_to(grid.given[name], [run]) for run in map(Run, first, counts[name])]
    names = axis_names(request, "image", x.ndim)

    def task_at(place: dict[Name, int]) -> tuple[Any, ...]:
        job = Job(grid.steps, grid.frame(lengths_at(edges, place)), backend)
        shares = []
        for parts in itertools.product(*(routes[name][place[name]] for name in names)):
            cells = [
                range(grid.given[name][part.chunk], grid.given[name][-1])[part.start : part.stop]
                for name, part in zip(names, parts, strict=True)
                if name in grid.spatial
            ]
            block = graph.read(x, [(part,) for part in parts])
            shares.append(graph.add("share", _share, job, cells, block))
        divisor = request.divisor
        if isinstance(divisor, str):
            divisor = int(divisors[tuple(place[name] for name in grid.spatial)])
        return _combine, job, divisor, *shares

    return graph.results(edges, task_at)


def _pool_all(job: Job, block: Any) -> Request:
    """Return the request with one window, which covers `block`."""
    sizes = block.shape[job.first_axis(block) :][: job.request.window.rank]
    return job.over(adaptive_window(sizes, [1] * len(sizes)).axes)


def _share_dtype(request: Request) -> np.dtype:
    if request.operation in _EXTREMES:
        return request.dtype
    if request.operation == "lp_pool":
        return dtypes.accumulator(request.result_dtype)
    if dtypes.is_integer(request.dtype) and dtypes.is_integer(request.result_dtype):
        return dtypes.sum_dtype(request.dtype)
    return np.dtype(np.complex128 if request.dtype.kind == "c" else np.float64)


class _Share(NamedTuple):
    """One chunk's part in a window."""

    value: Any
    #: For an average, the cells that it skips; for an extreme with indices, its index.
    detail: Any
    cells: int


def _share(job: Job, cells: Sequence[range], block: Any) -> _Share:
    request, dtype = job.request, _share_dtype(job.request)
    part = _pool_all(job, block).replace(result_dtype=dtype, checked_range=False, divisor="valid")
    if request.operation == "avg_pool":
        part = part.replace(operation="sum_pool")
    elif request.operation == "lp_pool" and dtype != request.result_dtype:
        part = part.replace(dtype=dtype)
    value, *indices = job.run([part], block)
    detail = in_plane(job, indices[0], cells) if indices else None
    if request.operation == "avg_pool":
        detail = np.zeros(value.shape, dtypes.INDEX, like=value)
        spatial = tuple(range(job.first_axis(block), block.ndim - request.channels_last))
        if np.ma.isMaskedArray(block):
            detail += np.ma.getmaskarray(block).sum(axis=spatial, keepdims=True)
            block = block.filled(0)
        if request.omit_nan:
            detail += np.isnan(block).sum(axis=spatial, keepdims=True)
    return _Share(value, detail, math.prod(map(len, cells)))


def _combine(job: Job, divisor: int, *shares: _Share) -> Any:
    """Return one window's results from the shares of its chunks."""
    request, axis = job.request, job.first_axis(shares[0].value)
    values = join([share.value for share in shares], axis)
    omit_nan = request.omit_nan and request.operation in _EXTREMES
    whole = _pool_all(job, values).replace(dtype=values.dtype, omit_nan=omit_nan, indices=False)
    if request.operation == "avg_pool":
        return _average(job, whole, divisor, values, shares)
    (best,) = job.run([whole], values)
    if not request.indices:
        return best
    wins = (values == best) | ((values != values) & (best != best))
    places = join([share.detail for share in shares], axis)
    wins = (places >= 0) & (wins.filled(False) if np.ma.isMaskedArray(wins) else wins)
    first = np.where(wins, places, math.prod(request.window.size)).min(axis=axis, keepdims=True)
    return best, np.where(wins.any(axis=axis, keepdims=True), first, -1)


def _average(job: Job, whole: Request, divisor: int, sums: Any, shares: Sequence[_Share]) -> Any:
    skipped = sum(share.detail for share in shares[1:]) + shares[0].detail
    if not skipped.any():
        return job.run([whole.replace(divisor=divisor)], sums)[0]
    # Each plane now has a divisor of its own. The last pool only rounds to the result's dtype.
    count = divisor - skipped * (job.request.divisor in ("valid", "padded"))
    count = np.where(skipped < sum(share.cells for share in shares), count, np.nan)
    with np.errstate(invalid="ignore"):
        total = sums.sum(axis=job.first_axis(sums), keepdims=True)
        if np.ma.isMaskedArray(total):
            means = np.ma.MaskedArray(total.data / count, total.mask)
        else:
            means = total / count
    last = _pool_all(job, means).replace(dtype=means.dtype, omit_nan=False, divisor=1)
    return job.run([last], means)[0]
