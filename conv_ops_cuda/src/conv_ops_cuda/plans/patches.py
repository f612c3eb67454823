"""Plans for im2col and col2im."""

import math

import numpy as np

from conv_ops import Request

from . import numbers, shapes, tiling
from .geometry import Geometry, Tile, constant_list, has_channels_last
from .steps import ALIGNMENT, Launch, Step, by_value

_MOST_TAPS_PER_THREAD = 32
_LEAST_STRETCH_BYTES = 256


def im2col(request: Request) -> list[Step]:
    """Copy by strips where stores then coalesce, and else in the columns' order."""
    fill = by_value(request.pad_value or bytes(request.dtype.itemsize))
    return [(_by_strips if _suits_strips(request) else _in_order)(request, fill)]


def _by_strips(request: Request, fill: np.ndarray) -> Launch:
    by_channel, kernel = _fastest_group(request) == "c", request.window.kernel
    tile = tiling.strip_tile(request, tiling.lanes(request.dtype.itemsize, ALIGNMENT), by_channel)
    geometry = Geometry(request, tile, fixed=True, channels_fastest=by_channel)
    spread = math.prod(kernel) > _MOST_TAPS_PER_THREAD
    types = {"In": numbers.raw_type(request.dtype)}
    program = geometry.program("im2col", types, {"SPREAD": spread, **_adjacency(request)})
    turns, layout = math.prod(kernel[:-1]) if spread else 1, _columns(request, geometry)
    return geometry.launch(program, ("image", "out"), layout, fill, turns=turns)


def _in_order(request: Request, fill: np.ndarray) -> Launch:
    rank, width = request.window.rank, tiling.lanes(request.dtype.itemsize)
    groups, steps = request.groups_of("columns"), request.strides_of("columns")
    cut, copies = _cut(request)
    groups[cut] = (groups[cut][0] // copies,)
    stretch, apart = (groups[cut][0] * s[cut][0] for s in (steps, request.strides_of("image")))
    shape, run = sum(groups.values(), ()), math.gcd(width, stretch) if copies > 1 else width
    places = {"n": [0], "c": [1], "k": range(2, 2 + rank), "o": range(2 + rank, 2 + 2 * rank)}
    meanings = constant_list([place for group in request.layout for place in places[group]])
    geometry, size = Geometry(request, Tile(run)), math.prod(shape)
    program = geometry.program(
        "im2col_any",
        {"In": numbers.raw_type(request.dtype), "MEANINGS": meanings},
        {"ONE_LINE": shape[-1] % run == 0, "COPIES": copies},
    )
    digits = (field for count in (stretch, *shape) for field in geometry.divisor(count))
    values = geometry.pack(size, apart, *digits), fill
    return geometry.launch(program, ("image", "out"), *values, items=-(-size // run))


def _cut(request: Request) -> tuple[str, int]:
    """Choose the axis of the columns to cut into parts that share the arithmetic on positions."""
    groups, steps = request.groups_of("columns"), request.strides_of("columns")
    size = request.dtype.itemsize
    options = [
        (group, copies)
        for copies in (8, 4, 3, 2)
        for group in sorted("nc", key=request.layout.index)
        if size <= ALIGNMENT and groups[group][0] % copies == 0
        if groups[group][0] // copies * steps[group][0] * size >= _LEAST_STRETCH_BYTES
    ]
    return options[0] if options else ("n", 1)


def col2im(request: Request) -> list[Step]:
    """Gather each cell from the columns."""
    width = tiling.lanes(request.dtype.itemsize)
    by_channel = request.channels > 1 and request.layout.index("c") > request.layout.index("o")
    geometry = tiling.cover_geometry(request, width, channels_fastest=by_channel)
    types = numbers.operand_types(request)
    if request.reduce == "max":
        total = types["Value"]
    elif numbers.is_integer(request.result_dtype):
        total = "u64"
    elif request.reduce == "mean" or request.pad_mode != "constant":
        # With a double, the mean of equal values is that value, so it inverts im2col exactly.
        total = "double"
    else:
        total = numbers.float_total(request, shapes.terms_per_cell(request))
    weight = numbers.item_type(request.inputs[-1].dtype) if request.weights else "float"
    program = geometry.program(
        "col2im",
        {**types, "Total": total, "Weight": weight},
        {"REDUCE": request.reduce.upper(), "WEIGHTED": request.weights, **_adjacency(request)},
    )
    return [geometry.launch(program, ("columns", "weights", "out"), _columns(request, geometry))]


def _fastest_group(request: Request) -> str:
    sizes = request.groups_of("columns")
    return next((g for g in reversed(request.layout) if math.prod(sizes[g]) > 1), "o")


def _adjacency(request: Request) -> dict[str, int]:
    fastest = _fastest_group(request)
    return {"ADJACENT_LANES": fastest == "c", "ADJACENT_WINDOWS": fastest == "o"}


def _suits_strips(request: Request) -> bool:
    # A warp stores one tap at a time, which must fill the 32-byte sectors that it touches.
    fastest, size = _fastest_group(request), request.dtype.itemsize
    adjacent = math.prod(request.groups_of("columns")[fastest])
    is_odd = fastest == "o" and not has_channels_last(request) and request.window.windows[-1] % 2
    # Rows of odd length are stored an item at a time, but the columns as a whole need not be.
    if is_odd and _cut(request)[1] >= 4:
        return False
    return fastest in "co" and tiling.can_fix(request) and ALIGNMENT >= size >= 32 / adjacent


def _columns(request: Request, geometry: Geometry) -> np.ndarray:
    batch, channel, tap, window = (request.strides_of("columns")[group][-1] for group in "ncko")
    lane = channel if request.channels > 1 else batch
    return geometry.pack(*geometry.divisor(request.channels), batch, channel, lane, tap, window)
