"""Which windows are compiled in, and what tile a thread then owns."""

import math

from conv_ops import Axis, Request

from .geometry import Geometry, Tile, has_channels_last
from .steps import ALIGNMENT

#: Limits that keep an unrolled kernel small, and its values in registers.
UNROLLED_TAPS = 64
_LONGEST_ROW = 32
_STRIP_ITEMS = 48
_UNROLLED_ITEMS = 256
_LONGEST_RUN = 16
_TILE_VISITS = 128
_MOST_SPACING = 2**20


def lanes(itemsize: int, most: int = 8) -> int:
    """Return how many items one access to memory should span."""
    return min(ALIGNMENT // math.gcd(itemsize, ALIGNMENT), most) if itemsize.bit_count() == 1 else 1


def channel_pack(request: Request, width: int) -> int:
    """Return how many interleaved channels a thread owns, if an access spans up to `width`."""
    if not has_channels_last(request):
        return 1
    return request.channels if request.channels == 3 else math.gcd(request.channels, width)


def pack_up_to(request: Request, most: int, across_images: bool = True) -> int:
    """Return the most lanes that divide the channels, or where they may, all the planes."""
    spans_batch = not has_channels_last(request) and (across_images or request.channels == 1)
    count = request.channels * (request.batch if spans_batch else 1)
    return next(n for n in (8, 4, 3, 2, 1) if n <= most and count % n == 0)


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


def is_unrolled(request: Request, tile: Tile) -> bool:
    """Whether a kernel that reads through `strips.cuh` should read all its rows at once."""
    *outer, last = request.window.axes
    rows = math.prod(axis.kernel for axis in outer)
    if tile.depth > 1:
        rows = rows // outer[-1].kernel * _reach(outer[-1], tile.depth)
    return rows * max(_reach(last, tile.run), last.kernel) * tile.pack <= _UNROLLED_ITEMS


def _reach(axis: Axis, run: int) -> int:
    return (run - 1) * axis.stride + axis.span if run > 1 else axis.kernel


def strip_shape(request: Request, width: int, fastest: bool) -> tuple[int, int, int]:
    *outer, axis = request.window.axes
    pack = pack_up_to(request, width, False) if fastest else 1
    while pack > 1 and axis.kernel * pack > _STRIP_ITEMS:
        pack = pack_up_to(request, pack - 1, False)
    overlaps = request.operation != "im2col" and axis.stride < axis.span and axis.windows >= 4
    if fastest:
        run = (4 if axis.stride == 1 else 2) // (2 if pack > 4 else 1) if overlaps else 1
    else:
        run = max(math.gcd(axis.windows, width), 2 if overlaps else 1)
    while run > 1 and _reach(axis, run) * pack > _STRIP_ITEMS:
        run //= 2
    depth = 1
    if outer and request.operation != "im2col" and run * pack <= 8:
        depth = min(4 if outer[-1].stride == 1 else 2, outer[-1].windows)
    return run, depth, pack


def strip_tile(request: Request, width: int, channels_fastest: bool | None = None) -> Tile:
    """Return the tile of a kernel that reads through `strips.cuh`."""
    fastest = has_channels_last(request) if channels_fastest is None else channels_fastest
    axis, (run, depth, pack) = request.window.axes[-1], strip_shape(request, width, fastest)
    span = neighbours(request, pack, width)
    wide_loads = request.pad_mode == "constant" and (run > 1 or axis.dilation == 1)
    load_width = math.gcd(span, run * axis.stride, axis.size, axis.low, axis.high)
    if channels_fastest is not None:
        span = 1 if channels_fastest else width
    return Tile(
        run, depth, pack, load_width if wide_loads else 1, math.gcd(run, axis.windows, span)
    )


def covers(axis: Axis) -> int:
    """Return a bound on the windows that read one position."""
    if axis.adaptive:
        return -(-axis.windows // axis.size) + 1
    return min(axis.kernel, -(-axis.span // axis.stride))


def cover_shape(request: Request, width: int, fixed: bool, fastest: bool) -> tuple[int, int, int]:
    *outer, axis = request.window.axes
    pack = pack_up_to(request, width, False) if fastest else 1
    if not fixed:
        own_planes = request.operation not in ("col2im", "conv_transpose")
        return 1, 1, pack if fastest else pack_up_to(request, 4, own_planes)
    visits = math.prod(map(covers, request.window.axes)) * pack
    width = 1 if fastest or request.operation == "col2im" else width
    runs = (math.lcm(axis.stride, math.gcd(axis.size, width)), axis.stride, 1)
    run = next(n for n in runs if n == 1 or _fits(n, pack, visits))
    depths = (math.lcm(outer[-1].stride, 4), outer[-1].stride, 1) if outer else (1,)
    return run, next(n for n in depths if n == 1 or _fits(n * run, pack, visits)), pack


def cover_geometry(
    request: Request, width: int, unrolls: bool = True, channels_fastest: bool | None = None
) -> Geometry:
    """Divide an image among threads that read through `covers.cuh`, `width` cells at a time."""
    fastest = has_channels_last(request) if channels_fastest is None else channels_fastest
    axes, visits = request.window.axes, math.prod(map(covers, request.window.axes))
    axis = axes[-1]
    plain = request.pad_mode == "constant" and not request.window.adaptive
    one_window = plain and is_whole(axis)
    fixed = unrolls and plain and not one_window and can_fix(request) and visits <= _TILE_VISITS
    run, depth, pack = cover_shape(request, width, fixed, fastest)
    span = neighbours(request, pack, width)
    if one_window:
        run = math.gcd(span, axis.size)
    run *= (axis.low, axis.high) == (0, axis.size)
    depth *= len(axes) > 1 and (axes[-2].low, axes[-2].high) == (0, axes[-2].size)
    run, depth = max(run, 1), max(depth, 1)
    tile = Tile(run, depth, pack, store_width=math.gcd(run, axis.size, span))
    return Geometry(request, tile, fixed=fixed, writes_image=True, channels_fastest=fastest)


def is_whole(axis: Axis) -> bool:
    """Whether the axis has one window, which is all of it."""
    return axis._replace(stride=1) == Axis(axis.size, 1, axis.size)


def _fits(run: int, pack: int, visits: int) -> bool:
    return run * pack <= _LONGEST_RUN and run * visits <= _TILE_VISITS
