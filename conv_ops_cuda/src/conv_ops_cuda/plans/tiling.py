"""Which windows are compiled in, and what tile a thread then owns."""

import math

from conv_ops import Axis, Request

from .geometry import Geometry, Tile, has_channels_last
from .steps import ALIGNMENT

#: Limits that keep an unrolled kernel small, and its values in registers.
UNROLLED_TAPS = 64
_LONGEST_ROW = 64
_STRIP_ITEMS = 80
_UNROLLED_ITEMS = 128
_MOST_COVERS = 128
_MOST_RESULTS = 32
_MOST_TERMS = 512
_MOST_SPACING = 2**20
#: A thread should move this many bytes, to pay for finding its place and to keep memory busy.
_TILE_BYTES = 128

#: A tile's run, depth and pack.
Shape = tuple[int, int, int]


def lanes(itemsize: int, most: int = 8) -> int:
    """Return how many items one access to memory should span."""
    return min(ALIGNMENT // math.gcd(itemsize, ALIGNMENT), most) if itemsize.bit_count() == 1 else 1


def channel_pack(request: Request, width: int) -> int:
    """Return how many interleaved channels a thread owns, if an access spans up to `width`."""
    return _pack_of_channels(request, width) if has_channels_last(request) else 1


def pack_up_to(request: Request, most: int) -> int:
    """Return the most lanes that divide the channels, or all the planes if those are alike."""
    by_channel = request.operation.startswith(("im2col", "col2im", "conv")) and request.channels > 1
    spans_batch = not (has_channels_last(request) or by_channel or request.filters)
    count = request.channels * (request.batch if spans_batch else 1)
    return next(n for n in (16, 8, 4, 3, 2, 1) if n == 1 or (n <= most and count % n == 0))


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


def is_unrolled(request: Request, tile: Tile) -> bool:
    """Whether a kernel that reads through `strips.cuh` should read all its rows at once."""
    *outer, last = request.window.axes
    rows = math.prod(axis.kernel for axis in outer)
    if tile.depth > 1:
        rows = rows // outer[-1].kernel * _reach(outer[-1], tile.depth)
    return rows * _reach(last, tile.run) * tile.pack <= _UNROLLED_ITEMS


def strip_tile(request: Request, width: int, channels_fastest: bool | None = None) -> Tile:
    """Return the tile of a kernel that reads through `strips.cuh`.

    `channels_fastest` is for a result that is not laid out as the image is.
    """
    fastest = has_channels_last(request) if channels_fastest is None else channels_fastest
    axis, (run, depth, pack) = request.window.axes[-1], strip_shape(request, width, fastest)
    span = neighbours(request, pack, width)
    wide_loads = request.pad_mode == "constant" and (run > 1 or axis.dilation == 1)
    load_width = math.gcd(span, run * axis.stride, axis.size, axis.low, axis.high)
    if channels_fastest is not None:
        span = 1 if channels_fastest else width
    store_width = math.gcd(run, axis.windows, span)
    return Tile(run, depth, pack, load_width if wide_loads else 1, store_width)


def strip_shape(request: Request, width: int, channels_fastest: bool) -> Shape:
    """Choose a run and a pack that make accesses wide, and then grow the tile."""
    *outer, axis = request.window.axes
    copies = request.operation == "im2col"
    pack = _pack_of_channels(request, width) if channels_fastest else 1
    while pack > 1 and axis.kernel * pack > _STRIP_ITEMS // 2:
        pack = pack_up_to(request, pack - 1)
    run = 1 if channels_fastest else math.gcd(axis.windows, width)
    if not copies and axis.stride < axis.span and axis.windows >= 4:
        # Windows that overlap share loads, and the more so the longer they are.
        run = max(run, min(axis.span // axis.stride // 2 * 2, 8 // pack, axis.windows), 2)
        run = 1 << run.bit_length() - 1
    while run > 1 and _reach(axis, run) * pack > _STRIP_ITEMS:
        run //= 2
    # Rows that no window of the tile reads would be wasted in a loop.
    is_dense = bool(outer) and outer[-1].dilation == 1 and outer[-1].stride <= outer[-1].kernel
    depths = [n for n in (2, 4, 8) if is_dense and n <= outer[-1].windows + 1]
    # A pool's rows are merged, where the other kernels visit every tap.
    terms = math.prod(request.window.kernel) if copies or request.filters else 1
    most_pack = 1 if channels_fastest else _STRIP_ITEMS // _reach(axis, run)
    return _grown(request, (run, 1, pack), depths, most_pack, terms, request.window.windows)


def covers(axis: Axis) -> int:
    """Return a bound on the windows that read one position."""
    if axis.adaptive:
        return -(-axis.windows // axis.size) + 1
    return min(axis.kernel, -(-axis.span // axis.stride))


def cover_geometry(
    request: Request, width: int, unrolls: bool = True, channels_fastest: bool | None = None
) -> Geometry:
    """Divide an image among threads that read through `covers.cuh`, `width` cells at a time."""
    fastest = has_channels_last(request) if channels_fastest is None else channels_fastest
    axis, terms = request.window.axes[-1], math.prod(map(covers, request.window.axes))
    plain = request.pad_mode == "constant" and not request.window.adaptive
    one_window = plain and is_whole(axis)
    fixed = unrolls and plain and not one_window and can_fix(request) and terms <= _MOST_COVERS
    run, depth, pack = cover_shape(request, width, fixed, fastest) if unrolls else (1, 1, 1)
    span = neighbours(request, pack, width)
    run = math.gcd(span, axis.size) if one_window else run
    tile = Tile(run, depth, pack, store_width=math.gcd(run, axis.size, span))
    return Geometry(request, tile, fixed=fixed, writes_image=True, channels_fastest=fastest)


def cover_shape(request: Request, width: int, fixed: bool, channels_fastest: bool) -> Shape:
    """As `strip_shape`. Runs and depths are whole strides, which only FIXED windows can have."""
    *outer, axis = request.window.axes
    pack = _pack_of_channels(request, width) if channels_fastest else 1
    if not fixed:
        return 1, 1, pack if channels_fastest else pack_up_to(request, max(width, 4))
    terms = math.prod(map(covers, request.window.axes))
    while pack > 1 and not _fits(pack, 2 * terms):
        pack = pack_up_to(request, pack - 1)
    # Neighbouring threads should read neighbouring columns, which no two cells share.
    is_fold = request.operation == "col2im"
    wide = 1 if channels_fastest or is_fold else math.gcd(axis.size, width)
    shared = 2 if covers(axis) > 1 and axis.stride == 1 and not is_fold else 1
    runs = [math.lcm(axis.stride, wide, shared), axis.stride] if _is_uncropped(axis) else []
    run = next((n for n in runs if _fits(n * pack, terms)), 1)
    depths = []
    if outer and _is_uncropped(deep := outer[-1]):
        depths = [n * deep.stride for n in (1, 2, 4, 8) if 1 < n * deep.stride <= deep.size + 1]
    most_pack = 1 if channels_fastest else 8
    return _grown(request, (run, 1, pack), depths, most_pack, terms, request.window.size)


def _grown(
    request: Request,
    shape: Shape,
    depths: list[int],
    most_pack: int,
    terms: int,
    counts: tuple[int, ...],
) -> Shape:
    """Add lines, which share loads, and then planes, until a tile moves enough bytes."""
    (run, depth, pack), results = shape, request.batch * request.channels * math.prod(counts)
    traffic = sum(operand.nbytes for operand in (*request.inputs, *request.outputs))
    enough = _TILE_BYTES / (traffic / results) if results else 1
    if request.operation not in ("im2col", "col2im") and depths and _overlap(request) > 4:
        # A row that many windows read is worth sharing, however many bytes that moves.
        enough = _MOST_RESULTS
    for deeper in depths:
        if run * depth * pack < enough and _fits(run * deeper * pack, terms):
            depth = deeper
    wanted = min(math.ceil(enough / (run * depth)), most_pack, 8)
    while wanted > 1 and not _fits(run * depth * wanted, terms):
        wanted -= 1
    return run, depth, max(pack, pack_up_to(request, wanted))


def _overlap(request: Request) -> int:
    return covers(request.window.axes[-2])


def _pack_of_channels(request: Request, width: int) -> int:
    return 3 if request.channels == 3 else math.gcd(request.channels, width)


def _fits(results: int, terms: int) -> bool:
    return results <= _MOST_RESULTS and results * terms <= _MOST_TERMS


def _reach(axis: Axis, run: int) -> int:
    return (run - 1) * axis.stride + axis.span if run > 1 else axis.kernel


def _is_uncropped(axis: Axis) -> bool:
    return (axis.low, axis.high) == (0, axis.size)
