"""Turn overlapping tiles into pieces of the result that do not overlap."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _dtypes as dtypes
from .grid import Grid, Tile, TileAxis
from .libraries import Library

BLENDS = ("gaussian", "mean", "crop")


class Blender:
    """Takes the tiles of `grid.walk()` in turn, and gives back the cells that each finishes.

    The weights are a product over axes, so each axis is blended by itself. Only the seams that
    later tiles still overlap are kept.
    """

    def __init__(self, library: Library, grid: Grid, blend: str | None, dtype: np.dtype) -> None:
        is_inexact = dtypes.is_float(dtype) or dtypes.is_complex(dtype)
        self._blend = blend or ("gaussian" if is_inexact else "crop")
        if self._blend != "crop" and not (is_inexact or dtypes.is_integer(dtype)):
            raise TypeError(
                f"blend={blend!r} cannot average the {dtype} that fn returns; pass blend='crop'"
            )
        self._library, self._axes, self._dtype = library, grid.axes, dtype
        self._wide = library.blending_dtype(dtype)
        self._channels, self._fastest_first = grid.leading_channels, grid.order[::-1]
        self._seams: dict[tuple[int, ...], Any] = {}

    def finish(self, tile: Tile, values: Any) -> tuple[tuple[slice, ...], Any]:
        """Return the index of the result's cells that no later tile affects, and their values."""
        edge = TileAxis.halfway if self._blend == "crop" else TileAxis.start
        pairs = list(zip(self._axes, tile.place, strict=True))
        cells = [slice(edge(axis, i), edge(axis, i + 1)) for axis, i in pairs]
        if self._blend == "crop":
            for number, ((axis, i), kept) in enumerate(zip(pairs, cells, strict=True)):
                start = axis.start(i)
                values = self._cut(values, number, kept.start - start, kept.stop - start)
        else:
            values = self._averaged(values, tile.place)
        image = [slice(i, i + 1) for i in tile.image]
        return (*image, *self._channels, *cells), values[(None,) * len(image)]

    def _averaged(self, own: Any, place: tuple[int, ...]) -> Any:
        values = self._library.cast(own, self._wide)
        for depth, number in enumerate(self._fastest_first):
            line = tuple(place[faster] for faster in self._fastest_first[:depth])
            values = self._finish_axis(values, number, place[number], line)
        if dtypes.is_integer(self._dtype):
            return self._rounded(values, own[tuple(map(slice, values.shape))])
        return self._library.cast(values, self._dtype)

    def _rounded(self, average: Any, own: Any) -> Any:
        """Return `average` in the dtype of `own`, the last tile's integers on the same cells."""
        library, xp = self._library, self._library.xp
        rounded = xp.round(average)
        if self._wide.itemsize > self._dtype.itemsize:
            return library.cast(rounded, self._dtype)
        # A float no longer than the integers rounds the large ones, and the largest out of range.
        top = float(np.nextafter(self._wide.type(np.iinfo(self._dtype).max), self._wide.type(0)))
        changed = library.cast(xp.clip(rounded, None, top), self._dtype)
        return xp.where(rounded == library.cast(own, self._wide), own, changed)

    def _finish_axis(self, values: Any, number: int, i: int, line: tuple[int, ...]) -> Any:
        """Mix in the seam that the tile before left on this `line`, and leave the next one."""
        axis, library, position = self._axes[number], self._library, len(self._channels) + number
        if (seam := self._seams.pop(line, None)) is not None:
            earlier = range(max(i - 1 - axis.tile // axis.step, 0), i)
            shifts = tuple(axis.start(i) - axis.start(other) for other in earlier)
            shares = _shares(self._blend, axis.tile, shifts)
            shares = shares.reshape(-1, *[1] * (values.ndim - position - 1))
            share = library.constant(shares, dtypes.real_part(self._wide), values)
            mixed = _mix(library.xp, seam, self._cut(values, number, 0, len(shares)), share)
            rest = self._cut(values, number, len(shares), axis.length)
            values = library.xp.concatenate([mixed, rest], axis=position)
        finished = axis.start(i + 1) - axis.start(i)
        if finished < axis.length:
            self._seams[line] = library.copy(self._cut(values, number, finished, axis.length))
        return self._cut(values, number, 0, finished)

    def _cut(self, values: Any, number: int, start: int, stop: int) -> Any:
        return values[(*self._channels, *[slice(None)] * number, slice(start, stop))]


@lru_cache(maxsize=16)
def _shares(blend: str, tile: int, shifts: tuple[int, ...]) -> NDArray[np.float64]:
    """Return a tile's share of the weight on the cells that tiles `shifts` before it cover too."""
    weights = np.ones(tile)
    if blend == "gaussian":
        weights = np.exp(-0.5 * ((np.arange(tile) - (tile - 1) / 2) / (tile / 8)) ** 2)
    total = weights.copy()
    for shift in shifts:
        total[: len(weights[shift:])] += weights[shift:]
    return (weights / total)[: tile - min(shifts)]


def _mix(xp: Any, old: Any, new: Any, share: Any) -> Any:
    # Moving by the difference keeps equal values exact, but an infinity has no difference.
    with np.errstate(invalid="ignore", over="ignore"):
        change = new - old
        unbounded = xp.where(old == new, old, old * (1 - share) + new * share)
        return xp.where(xp.isfinite(change), old + share * change, unbounded)
