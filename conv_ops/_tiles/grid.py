"""Where the tiles lie."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _arguments as arguments
from .._planning.frame import Frame, frame_for_kernel


class TileAxis(NamedTuple):
    """Tiles `step` apart along one axis. The last is moved back to end at the edge."""

    size: int
    tile: int
    step: int

    @property
    def length(self) -> int:
        """How many of a tile's cells are data. The rest are padding."""
        return min(self.tile, self.size)

    @property
    def tiles(self) -> int:
        """How many tiles cover the axis."""
        return 1 + -(-(self.size - self.length) // self.step)

    def start(self, number: int) -> int:
        """Return a tile's first cell; past the last tile, the axis's size."""
        if number == self.tiles:
            return self.size
        return min(number * self.step, self.size - self.length)

    def cells(self, number: int) -> slice:
        """Return the cells that a tile covers."""
        start = self.start(number)
        return slice(start, start + self.length)

    def halfway(self, number: int) -> int:
        """Return the first cell that lies deeper in a tile than in the one before."""
        if not 0 < number < self.tiles:
            return self.start(number)
        return (self.start(number) + self.cells(number - 1).stop) // 2


class Tile(NamedTuple):
    """A tile's position in the batch axes, and its number along each spatial axis."""

    image: tuple[int, ...]
    place: tuple[int, ...]


class Grid(NamedTuple):
    """The tiles of an array whose axes are `frame`."""

    frame: Frame
    axes: tuple[TileAxis, ...]

    @property
    def tile(self) -> tuple[int, ...]:
        """The spatial shape of a tile."""
        return tuple(axis.tile for axis in self.axes)

    @property
    def total(self) -> int:
        """The number of tiles."""
        return math.prod(self.frame.batch) * math.prod(axis.tiles for axis in self.axes)

    @property
    def order(self) -> list[int]:
        """The axes from slowest to fastest: the longest first, which keeps open seams short."""
        return sorted(range(len(self.axes)), key=lambda number: -self.axes[number].tiles)

    @property
    def leading_channels(self) -> tuple[slice, ...]:
        """An index for the channel axis if it precedes the spatial ones."""
        return () if self.frame.channels_last else tuple(slice(0, n) for n in self.frame.channel)

    def walk(self) -> Iterator[Tile]:
        """Yield every tile, image by image, in `order`."""
        order = self.order
        for image in itertools.product(*map(range, self.frame.batch)):
            for numbers in itertools.product(*(range(self.axes[axis].tiles) for axis in order)):
                yield Tile(image, tuple(numbers[order.index(axis)] for axis in range(len(order))))

    def index_of(self, tile: Tile) -> tuple[int | slice, ...]:
        """Return the index of a tile's data in the array."""
        return (*tile.image, *self.leading_channels, *map(TileAxis.cells, self.axes, tile.place))

    def batch_shape(self, tiles: int) -> tuple[int, ...]:
        """Return the shape of a batch of tiles."""
        return self.frame._replace(batch=(tiles,), spatial=self.tile).shape

    def with_channel(self, channel: tuple[int, ...]) -> "Grid":
        """Return the same tiles on an array with another channel axis, or none."""
        return self._replace(frame=self.frame._replace(channel=channel))


def grid_for(shape: tuple[int, ...], tile: Any, overlap: Any, channels_last: Any) -> Grid:
    """Validate `tile` and `overlap` for an array of `shape`."""
    frame = frame_for_kernel(shape, "tile", tile, channels_last)
    tiles = arguments.per_axis("tile", tile, len(frame.spatial))
    overlaps = arguments.per_axis("overlap", overlap, len(tiles), least=0)
    steps = [length - shared for length, shared in zip(tiles, overlaps, strict=True)]
    if min(steps) < 1:
        raise ValueError(
            f"overlap={overlap!r} leaves no step between tiles of {tiles}; "
            "pass an overlap smaller than the tile on every axis"
        )
    if 0 in frame.spatial:
        raise ValueError(f"x has shape {shape}; pass at least one cell on each spatial axis")
    return Grid(frame, tuple(map(TileAxis, frame.spatial, tiles, steps)))
