"""Which windows are compiled in, and how wide a thread's accesses are."""

import math

from conv_ops import Axis, Request

from . import shapes
from .geometry import Geometry, Tile, has_channels_last
from .steps import ALIGNMENT

#: Limits that keep an unrolled kernel small, and its values in registers.
UNROLLED_TAPS = 64
_LONGEST_ROW = 64
_UNROLLED_WORDS = 128
_LOOPED_ROWS = 2
_MOST_COVERS = 128
_MOST_SPACING = 2**20


def lanes(itemsize: int, most: int = 8) -> int:
    """Return how many items one access to memory should span."""
    return min(ALIGNMENT // math.gcd(itemsize, ALIGNMENT), most) if itemsize.bit_count() == 1 else 1


def neighbours(request: Request, pack: int, width: int) -> int:
    """Return how many neighbouring positions one access to an image may span."""
    if not has_channels_last(request):
        return width
    return width // math.gcd(width, pack) if pack == request.channels else 1


def can_fix(request: Request) -> bool:
    """Whether a row of the window is short enough to unroll."""
    window = request.window
    if window.adaptive or window.kernel[-1] > _LONGEST_ROW:
        return False
    return max(math.prod(window.kernel), *(a.span + a.stride for a in window.axes)) < _MOST_SPACING


def is_whole(axis: Axis) -> bool:
    """Whether the axis has one window, which is all of it."""
    return axis._replace(stride=1) == Axis(axis.size, 1, axis.size)


def unrolled_rows(request: Request, tile: Tile) -> int:
    """Return how many rows a kernel that reads through `strips.cuh` should read at once."""
    *outer, last = request.window.axes
    rows = math.prod(axis.kernel for axis in outer)
    if tile.depth > 1:
        rows = rows // outer[-1].kernel * shapes.reach(outer[-1], tile.depth)
    items = tile.load_width * (tile.pack if has_channels_last(request) else 1)
    loads = -(-shapes.reach(last, tile.run) * tile.pack // items)
    words = loads * -(-items * request.dtype.itemsize // 4)
    if rows * words <= _UNROLLED_WORDS:
        return rows
    return _LOOPED_ROWS if _LOOPED_ROWS * words <= _UNROLLED_WORDS // 2 else 1


def strip_tile(request: Request, width: int, channels_fastest: bool | None = None) -> Tile:
    """Return the tile of a kernel that reads through `strips.cuh`.

    `channels_fastest` is for a result that is not laid out as the image is.
    """
    fastest = has_channels_last(request) if channels_fastest is None else channels_fastest
    choose = shapes.of_copy if request.operation == "im2col" else shapes.of_pool
    axis, (run, depth, pack) = request.window.axes[-1], choose(request, width, fastest)
    span = neighbours(request, pack, width)
    wide_loads = request.pad_mode == "constant" and (run > 1 or axis.dilation == 1)
    load_width = math.gcd(span, run * axis.stride, axis.size, axis.low, axis.high)
    if channels_fastest is not None:
        span = 1 if channels_fastest else width
    store_width = math.gcd(run, axis.windows, span)
    return Tile(run, depth, pack, load_width if wide_loads else 1, store_width)


def cover_geometry(
    request: Request, width: int, unrolls: bool = True, channels_fastest: bool | None = None
) -> Geometry:
    """Divide an image among threads that read through `covers.cuh`, `width` cells at a time."""
    fastest = has_channels_last(request) if channels_fastest is None else channels_fastest
    axis, plain = request.window.axes[-1], request.pad_mode == "constant"
    one_window = plain and is_whole(axis)
    is_small = can_fix(request) and shapes.terms_per_cell(request) <= _MOST_COVERS
    fixed = unrolls and plain and not one_window and is_small
    if not unrolls:
        run = depth = pack = 1
    elif fixed:
        choose = shapes.of_fold if request.operation == "col2im" else shapes.of_gradient
        run, depth, pack = choose(request, width, fastest)
    else:
        run, depth, pack = shapes.of_search(request, width, fastest, one_window)
    store_width = math.gcd(run, axis.size, neighbours(request, pack, width))
    tile = Tile(run, depth, pack, store_width=store_width)
    return Geometry(request, tile, fixed=fixed, writes_image=True, channels_fastest=fastest)
