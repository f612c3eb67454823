"""Run a function over the tiles of an image."""

import itertools
from collections.abc import Callable
from typing import Any, Literal, SupportsIndex

import numpy as np

from .. import _arguments as arguments
from .._arguments import Ints, PadMode
from .._arrays import kind_of
from .._patches import im2col
from .._planning.frame import Spec
from .._planning.patches import checked_pad_value
from .._streaming import sliceable
from .blending import BLENDS, Blender
from .grid import Grid, Tile, grid_for
from .libraries import library_of
from .progress import progress_bar
from .results import check_out, result_for


def map_tiles(
    fn: Callable[[Any], Any],
    x: Any,
    tile: Ints,
    *,
    overlap: Ints = 0,
    blend: Literal["gaussian", "mean", "crop"] | None = None,
    batch_size: SupportsIndex = 8,
    pad_mode: PadMode = "reflect",
    pad_value: Any = 0,
    channels_last: bool | None = None,
    out: Any = None,
    progress: bool | None = None,
) -> Any:
    """Call `fn` on batches of overlapping tiles that cover `x`, and blend what it returns.

    A batch is `(B, C, *tile)`, `(B, *tile, C)` with `channels_last`, or `(B, *tile)` if `x` has no
    channel axis. `fn` may change the channels and the dtype. `blend` defaults to "gaussian" if it
    returns floats, and otherwise to "crop". `x` and `out` may be memory-mapped or Zarr arrays.

    Examples:
        >>> map_tiles(lambda tiles: 10 * tiles, [1, 2, 3, 4, 5], 3, overlap=1).tolist()
        [10, 20, 30, 40, 50]
    """
    if not callable(fn):
        raise TypeError(f"fn is a {type(fn).__name__}; pass the function first, and then x")
    library, (source, spec) = library_of(x), sliceable(x)
    grid = grid_for(spec.shape, tile, overlap, channels_last)
    size = arguments.integer("batch_size", batch_size, 1)
    checked_pad_value(pad_value, arguments.choice("pad_mode", pad_mode, arguments.PAD_MODES), spec)
    chosen = blend if blend is None else arguments.choice("blend", blend, BLENDS)
    progress = progress if progress is None else arguments.flag("progress", progress)
    if out is not None:
        check_out(library, x, out)

    def process(tiles: list[Tile]) -> Any:
        if not tiles:
            return library.apply(fn, source[...].reshape(grid.batch_shape(0)))
        batch = library.stack([source[grid.index_of(one)] for one in tiles])
        return library.apply(fn, _padded(batch, grid, pad_mode, pad_value))

    walk, done = grid.walk(), 0
    with progress_bar(grid.total, progress) as report:
        values = process(tiles := list(itertools.islice(walk, size)))
        mapped, dtype = first = _describe(values, len(tiles), grid)
        result = result_for(library, Spec(mapped.frame.shape, dtype), out)
        if not tiles and out is None:
            return values.reshape(mapped.frame.shape)
        blender = Blender(library, mapped, chosen, dtype)
        while tiles:
            for number, one in enumerate(tiles):
                result.put(*blender.finish(one, values[number]))
            report(done := done + len(tiles))
            if tiles := list(itertools.islice(walk, size)):
                values = process(tiles)
                _check_alike(_describe(values, len(tiles), grid), first)
    return result.whole()


def _padded(batch: Any, grid: Grid, pad_mode: PadMode, pad_value: Any) -> Any:
    padding = [(0, axis.tile - axis.length) for axis in grid.axes]
    if not any(after for _, after in padding):
        return batch
    options: Any = {"pad_mode": pad_mode, "pad_value": pad_value, "padding": padding}
    cells = im2col(batch, (1,) * len(padding), channels_last=grid.frame.channels_last, **options)
    return cells.reshape(grid.batch_shape(len(batch)))


def _describe(values: Any, tiles: int, grid: Grid) -> tuple[Grid, np.dtype]:
    """Return the result's grid and dtype, given what `fn` returned for one batch."""
    shape, dtype = kind_of((values,)).spec(values)
    last = grid.frame.channels_last
    for mapped in map(grid.with_channel, ((), shape[-1:] if last else shape[1:2])):
        if shape == mapped.batch_shape(tiles):
            return mapped, dtype
    sizes = ", ".join(map(str, grid.tile))
    form = f"{sizes}, channels" if last else f"channels, {sizes}"
    raise ValueError(
        f"fn returned shape {shape} for {tiles} tiles of {grid.tile}; return one array of shape "
        f"({tiles}, {form}) or ({tiles}, {sizes}), and pad any filter so that it keeps the size"
    )


def _check_alike(found: tuple[Grid, np.dtype], first: tuple[Grid, np.dtype]) -> None:
    if found != first:
        now, before = (f"{grid.batch_shape(1)[1:]} {dtype}" for grid, dtype in (found, first))
        raise ValueError(
            f"fn returned {now} tiles after {before} ones; "
            "return the same channels and dtype for every batch"
        )
