"""The shape of the tile that one thread owns. These rules follow timings on an H200.

A thread should move 64 bytes or more, to pay for finding its place and to keep memory busy. Beyond
that, a larger tile helps only where its windows share loads. It harms wherever it leaves the stores
of a warp scattered, as a run does that is wider than a store, or depth among short rows.
"""

import math

from conv_ops import Axis, Request

from .geometry import has_channels_last

_TILE_BYTES = 64
_SECTOR_BYTES = 32
# Limits that keep a tile's values in registers, and its code short.
_STRIP_ITEMS = 80
_MOST_RESULTS = 32
_MOST_TERMS = 512
_MOST_SHARED_DILATION = 2
_SLIDING_PACK = 4
_INDEXED_PACK = 4

#: A tile's run, depth and pack.
Shape = tuple[int, int, int]


def of_pool(request: Request, width: int, channels_fastest: bool) -> Shape:
    """For a pool or a depthwise convolution."""
    *outer, axis = request.window.axes
    slides, overlap = _slides(axis), min(covers(axis), axis.windows)
    if channels_fastest:
        aligned = math.gcd(axis.size, axis.windows) % 4 == 0
        most = _SLIDING_PACK if slides or request.indices else width
        pack = channel_pack(request, min(width, most), whole_cells=aligned or not slides)
        while pack > 1 and axis.kernel * pack > _STRIP_ITEMS // 2:
            pack = pack_up_to(request, pack - 1)
        is_long = overlap >= 5 or (slides and pack == 3)
        run = 4 if is_long else 2 if overlap > 1 and (pack == 3 or _has_wide_cells(request)) else 1
    else:
        widest = 2 if request.indices and not slides else 4 if request.indices else width
        pack, run = 1, math.gcd(axis.windows, widest, max(math.gcd(axis.size, width), 2))
        if overlap >= 7 or (slides and not outer):
            run = max(run, 8 if overlap >= 12 else 4)
        elif slides and axis.windows >= 32:
            run = max(run, 2)
    while run > 1 and (reach(axis, run) * pack > _STRIP_ITEMS or run > 2 * axis.windows):
        run //= 2
    terms = math.prod(request.window.kernel) if request.filters else 1
    if outer and _slides(deep := outer[-1]):
        is_tall = covers(deep) > 8 and not request.filters and not request.indices
        depth = 8 if run * pack <= 2 or is_tall else 4
        while depth > 1 and (
            depth > deep.windows + 1 or not _fits(run * depth * pack // (1 + is_tall), terms)
        ):
            depth //= 2
        return run, depth, pack
    if slides and run >= 4:
        return run, 1, pack
    # Rows that no window of the tile reads would be wasted in a loop.
    is_dense = bool(outer) and outer[-1].dilation == 1 and outer[-1].stride <= outer[-1].kernel
    depths = [n for n in (2, 4) if is_dense and n <= outer[-1].windows]
    planes = 1 if channels_fastest else min(_STRIP_ITEMS // reach(axis, run), 4)
    return _grown(request, (run, 1, pack), planes, depths, terms, request.window.windows)


def of_copy(request: Request, width: int, channels_fastest: bool) -> Shape:
    """For im2col, whose stores are most of the work."""
    axis, transposes = request.window.axes[-1], channels_fastest != has_channels_last(request)
    pack = channel_pack(request, min(width, 8)) if channels_fastest or transposes else 1
    run = math.gcd(axis.windows, width) if not channels_fastest else 4 if transposes else 1
    while pack > 1 and axis.kernel * pack > _STRIP_ITEMS // 2:
        pack = pack_up_to(request, pack - 1)
    while run > 1 and (reach(axis, run) * pack > _STRIP_ITEMS or run * pack > _MOST_RESULTS):
        run //= 2
    return run, 1, pack


def of_fold(request: Request, width: int, channels_fastest: bool) -> Shape:
    """For col2im, where a run of one stride has neighbouring threads read neighbouring columns."""
    *outer, axis = request.window.axes
    terms, by_channel = terms_per_cell(request), channels_fastest or has_channels_last(request)
    pack = _fitted_pack(request, channel_pack(request, width) if by_channel else 1, terms)
    step = 2 if axis.stride == 1 and (channels_fastest or not by_channel) else axis.stride
    run = step if _can_run(axis) and _fits(step * pack, terms) else 1
    depths = [n for n in _depths(outer) if n > 1 and outer[-1].stride > 1][:1]
    return _grown(request, (run, 1, pack), 1, depths, terms, request.window.size, 4 * _TILE_BYTES)


def of_gradient(request: Request, width: int, channels_fastest: bool) -> Shape:
    """For a pool's gradient or a transpose. Runs and depths are whole strides."""
    *outer, axis = request.window.axes
    terms, slides = terms_per_cell(request), _slides(axis)
    if request.operation == "max_pool_backward" and channels_fastest:
        width = min(width, _INDEXED_PACK)
    width = min(width, _SLIDING_PACK) if slides else width
    whole_cells = axis.size % 4 == 0 and 4 % axis.stride == 0
    pack = channel_pack(request, width, whole_cells) if channels_fastest else 1
    pack = _fitted_pack(request, pack, 2 * terms)
    if channels_fastest and pack != 3:
        run = math.lcm(axis.stride, 1 + slides) if _has_wide_cells(request) else 1
    else:
        stored = math.gcd(axis.size, 4 if pack == 3 else width)
        run = math.lcm(axis.stride, stored, 2 if slides and outer else 1)
        run = run if run <= 2 * stored else 1
    run = run if _can_run(axis) and _fits(run * pack, terms) else 1
    depths = _depths(outer)
    if outer and _slides(outer[-1]):
        most = 8 if run == 1 else 4
        fitting = [n for n in depths if n <= most and _fits(run * n * pack, terms)]
        return run, max(fitting, default=1), pack
    planes = 1 if channels_fastest or depths else 4
    return _grown(request, (run, 1, pack), planes, depths, terms, request.window.size)


def of_search(request: Request, width: int, channels_fastest: bool, one_window: bool) -> Shape:
    """For windows that each thread must search for. Lanes share that, and so may neighbours."""
    *outer, axis = request.window.axes
    pack = channel_pack(request, width, whole_cells=False) if channels_fastest else 1
    run, depth = 1, 1
    if one_window or request.window.adaptive:
        wide = 4 if _has_wide_cells(request) else 1
        run = wide if channels_fastest else math.gcd(axis.size, width)
        run = 1 if has_channels_last(request) and not channels_fastest else run
    if outer and request.window.adaptive:
        depth = max(min(_MOST_RESULTS // 2 // (run * pack), 8, outer[-1].size), 1)
    return run, depth, pack if channels_fastest else pack_up_to(request, 8 // (run * depth))


def channel_pack(request: Request, width: int, whole_cells: bool = True) -> int:
    """Return how many channels a thread owns, if an access spans up to `width`."""
    return 3 if request.channels == 3 and whole_cells else math.gcd(request.channels, width)


def pack_up_to(request: Request, most: int) -> int:
    """Return the most lanes that divide the channels, or all the planes if those are alike."""
    by_channel = request.operation in ("im2col", "col2im") and request.channels > 1
    spans_batch = not (has_channels_last(request) or by_channel or request.filters)
    count = request.channels * (request.batch if spans_batch else 1)
    return next(n for n in (8, 4, 3, 2, 1) if n == 1 or (n <= most and count % n == 0))


def covers(axis: Axis) -> int:
    """Return a bound on the windows that read one position."""
    if axis.adaptive:
        return -(-axis.windows // axis.size) + 1
    return min(axis.kernel, -(-axis.span // axis.stride))


def terms_per_cell(request: Request) -> int:
    """Return a bound on the windows that read one cell."""
    return math.prod(map(covers, request.window.axes))


def reach(axis: Axis, run: int) -> int:
    """Return how many positions a tile of `run` windows loads along an axis."""
    return (run - 1) * axis.stride + axis.span if run > 1 else axis.kernel


def _grown(
    request: Request,
    shape: Shape,
    planes: int,
    depths: list[int],
    terms: int,
    counts: tuple[int, ...],
    wanted_bytes: int = _TILE_BYTES,
) -> Shape:
    """Add up to that many `planes`, and then lines, until a tile moves enough bytes."""
    (run, depth, pack), results = shape, request.batch * request.channels * math.prod(counts)
    traffic = sum(operand.nbytes for operand in (*request.inputs, *request.outputs))
    enough = wanted_bytes * results / max(traffic, 1)
    most = min(1 << (math.ceil(enough / run) - 1).bit_length(), planes) if enough > run else 1
    while most > 1 and not _fits(run * most, terms):
        most -= 1
    pack = max(pack, pack_up_to(request, most))
    for deeper in depths:
        if run * depth * pack < enough and _fits(run * deeper * pack, terms):
            depth = deeper
    return run, depth, pack


def _depths(outer: list[Axis]) -> list[int]:
    if not outer or not _can_run(axis := outer[-1]):
        return []
    depths = (n * axis.stride for n in (1, 2, 4, 8))
    return [n for n in depths if n <= min(axis.size + 1, max(axis.stride, 8))]


def _fitted_pack(request: Request, pack: int, terms: int) -> int:
    while pack > 1 and not _fits(pack, terms):
        pack = pack_up_to(request, pack - 1)
    return pack


def _fits(results: int, terms: int) -> bool:
    return results <= _MOST_RESULTS and results * terms <= _MOST_TERMS


def _slides(axis: Axis) -> bool:
    return axis.stride == 1 and axis.kernel > 1 and axis.dilation <= _MOST_SHARED_DILATION


def _has_wide_cells(request: Request) -> bool:
    return request.channels * request.dtype.itemsize >= _SECTOR_BYTES


def _can_run(axis: Axis) -> bool:
    """Whether a tile may have several cells along the axis. It then tries every window in span."""
    return (axis.low, axis.high) == (0, axis.size) and axis.dilation <= _MOST_SHARED_DILATION
