"""Which windows are compiled in, and what tile a thread then owns."""

import math

from conv_ops import Axis, Request

from .geometry import Geometry, Tile, has_channels_last
from .steps import ALIGNMENT

#: Limits that keep an unrolled kernel small, and its values in registers.
UNROLLED_TAPS = 64
_LONGEST_ROW = 32
_STRIP_ITEMS = 48
_LONGEST_RUN = 16
_TILE_VISITS = 128
_MOST_SPACING = 2**20


def lanes(itemsize: int, most: int = 8) -> int:
    """Return how many items one access to memory should span."""
    return min(ALIGNMENT // math.gcd(itemsize, ALIGNMENT), most) if itemsize.bit_count() == 1 else 1


def channel_pack(request: Request, width: int) -> int:
    """Return how many channels a thread owns, given that an access spans up to `width`."""
    return math.gcd(request.channels, width) if has_channels_last(request) else 1


def can_fix(request: Request) -> bool:
    """Whether a row of the window is short enough to unroll."""
    window = request.window
    if window.adaptive or window.kernel[-1] > _LONGEST_ROW:
        return False
    return max(math.prod(window.kernel), *(a.span + a.stride for a in window.axes)) < _MOST_SPACING


def unrolled_rows(request: Request, tile: Tile) -> int:
    """Return how many of a window's rows `strips.cuh` should read at once."""
    kernel = request.window.kernel
    visits = math.prod(kernel) * tile.run * tile.pack
    return math.prod(kernel[:-1]) if visits <= 2 * _TILE_VISITS else 1


def strip_tile(request: Request, width: int, shares_loads: bool = True) -> Tile:
    """Return the tile of a kernel that reads through `strips.cuh`.

    Unless it `shares_loads`, a run is worth having only where it makes stores wider.
    """
    axis, pack = request.window.axes[-1], channel_pack(request, width)
    overlaps = shares_loads and axis.stride < axis.span and axis.windows >= 4
    while pack > 1 and axis.kernel * pack > _STRIP_ITEMS:
        pack //= 2
    if has_channels_last(request):
        run = (4 if axis.stride == 1 else 2) // (2 if pack > 4 else 1) if overlaps else 1
    else:
        run = max(math.gcd(axis.windows, width), 2 if overlaps else 1)
    while run > 1 and ((run - 1) * axis.stride + axis.span) * pack > _STRIP_ITEMS:
        run //= 2
    if has_channels_last(request):
        return Tile(run, pack)
    wide_loads = request.pad_mode == "constant" and (run > 1 or axis.dilation == 1)
    load_width = math.gcd(width, run * axis.stride, axis.size, axis.low, axis.high)
    return Tile(run, 1, load_width if wide_loads else 1, math.gcd(run, axis.windows))


def covers(axis: Axis) -> int:
    """Return a bound on the windows that read one position."""
    if axis.adaptive:
        return -(-axis.windows // axis.size) + 1
    return min(axis.kernel, -(-axis.span // axis.stride))


def cover_geometry(request: Request, width: int, pack: int, unrolls: bool = True) -> Geometry:
    """Divide an image among threads that read through `covers.cuh`, `width` cells at a time."""
    axis, visits = request.window.axes[-1], math.prod(map(covers, request.window.axes)) * pack
    width = 1 if has_channels_last(request) else width
    plain = request.pad_mode == "constant" and not request.window.adaptive
    one_window = plain and is_whole(axis)
    fixed = unrolls and plain and not one_window and can_fix(request) and visits <= _TILE_VISITS
    run = width if one_window else 1
    if fixed and (axis.low, axis.high) == (0, axis.size):
        runs = (math.lcm(axis.stride, math.gcd(axis.size, width)), axis.stride, 1)
        run = next(n for n in runs if n == 1 or _fits(n, pack, visits))
    tile = Tile(run, pack, store_width=math.gcd(run, axis.size, width))
    return Geometry(request, tile, fixed=fixed, writes_image=True)


def is_whole(axis: Axis) -> bool:
    """Whether the axis has one window, which is all of it."""
    return axis._replace(stride=1) == Axis(axis.size, 1, axis.size)


def _fits(run: int, pack: int, visits: int) -> bool:
    return run * pack <= _LONGEST_RUN and run * visits <= _TILE_VISITS
