"""Dask arrays: each call becomes a graph of the same request on smaller geometry.

`pieces` cuts one axis, `grid` chooses where, `graph` moves the cells, and `tasks` runs a piece.
"""

import math
from collections.abc import Sequence
from typing import Any

import dask.array as da

from ... import _dtypes as dtypes
from ..._planning.frame import Plan, Spec
from ..._request import Request
from .. import kind_of
from ..kind import ArrayKind
from ..masked import MaskedKind
from ..resident import ResidentKind
from . import tiled, unpool, wide
from .grid import Grid, merge_small_chunks


class DaskKind(ArrayKind):
    """Lazy arrays, whose chunks may be NumPy, masked or device arrays."""

    name = "Dask arrays"

    def adopt(self, array: Any) -> Any:
        if isinstance(array, da.Array):
            return array
        kind = kind_of([array])
        if not isinstance(kind, (ResidentKind, MaskedKind)):
            raise TypeError(
                f"{kind.name} cannot go with Dask arrays, whose results have no gradient; "
                "pass NumPy or Dask arrays for the other arguments"
            )
        array = kind.adopt(array)
        return da.from_array(array, -1 if 0 in array.shape else "auto", asarray=False)

    def spec(self, array: Any) -> Spec:
        if any(map(math.isnan, array.shape)):
            raise ValueError(
                f"a Dask array of shape {array.shape} has chunks of unknown size, so its windows "
                "cannot be placed; call its compute_chunk_sizes() method first"
            )
        return Spec(tuple(map(int, array.shape)), dtypes.native(array.dtype))

    def run(self, request: Request, arrays: Sequence[Any], backend: str | None) -> Sequence[Any]:
        return _lazily((request,), arrays, backend)

    def run_plan(self, plan: Plan, arrays: Sequence[Any], backend: str | None) -> tuple[Any, ...]:
        # The first step keeps the caller's batch axes, since merging ragged ones moves chunks.
        # A pool shares its tasks with the im2col that pads for it.
        together = 2 if plan.steps[0].operation == "im2col" else 1
        results = _lazily(plan.steps[:together], arrays, backend)
        return super().run_plan(plan._replace(steps=plan.steps[together:]), results, backend)


def _lazily(steps: tuple[Request, ...], arrays: Sequence[Any], backend: str | None) -> list[Any]:
    grid = Grid(steps, arrays)
    if wide.applies(grid):
        results = wide.build(grid, backend)
    elif steps[0].operation == "max_unpool" and grid.cuts_planes:
        results = unpool.build(grid, backend)
    else:
        results = tiled.build(grid, backend)
    return merge_small_chunks(grid, results)


DASK_KIND = DaskKind()
