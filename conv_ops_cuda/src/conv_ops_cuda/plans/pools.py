"""Plans for max, min, sum, average and lp pools."""

import math

import numpy as np

from conv_ops import Axis, Request, Window

from . import shapes, tiling
from .geometry import Geometry, Tile, has_channels_last, taps_on_data
from .reducers import is_costly, reducer
from .steps import BLOCK, Allocate, Launch, Step

#: About as many threads as a large GPU runs at once. It is a constant, so that the order of a
#: sum, and with it every bit of a result, is the same on every GPU.
_BUSY_THREADS = 2**18
_GLOBAL_PLANES = 4
_LEAST_LOADS = 3
_LEAST_LOADS_TO_SPLIT = 32
_LOADS_IN_FLIGHT = 16
_MOST_PARTS = 1024
_REDUCER_BYTES = 24
_WARP = 32


def pool(request: Request, out: tuple[str, str] = ("out", "out_indices")) -> list[Step]:
    """Pool "image" into the values and indices that `out` names."""
    request = with_whole_axes_joined(request)
    taps = math.prod(request.window.kernel)
    windows = math.prod(request.outputs[0].shape)
    wants_team = (taps >= 16 and tiling.is_whole(request.window.axes[-1])) or (
        taps > tiling.UNROLLED_TAPS and windows < _BUSY_THREADS // 2
    )
    if wants_team or is_costly(request) or not tiling.can_fix(request) or _is_sparse(request):
        return _by_teams(request, out)
    tile = tiling.strip_tile(request, tiling.lanes(request.dtype.itemsize))
    geometry, last = Geometry(request, tile, fixed=True), request.window.axes[-1]
    header, types, constants, options = reducer(request, max(taps // last.kernel, last.kernel))
    constants["UNROLLED_ROWS"] = tiling.unrolled_rows(request, tile)
    program = geometry.program("pool", types, constants, ("options", header))
    return [geometry.launch(program, ("image", *out), options)]


def with_whole_axes_joined(request: Request) -> Request:
    """Make one axis of neighbours that a single window spans, which keeps every flat index."""
    axes = list(request.window.axes[:1])
    for axis in request.window.axes[1:]:
        if tiling.is_whole(axis) and tiling.is_whole(axes[-1]):
            size = axes.pop().size * axis.size
            axis = Axis(size, 1, size, size)
        axes.append(axis)
    return request.replace(window=Window(tuple(axes)))


def _is_sparse(request: Request) -> bool:
    """Whether windows are mostly padding, which only a team skips."""
    taps = math.prod(request.window.kernel)
    return taps > tiling.UNROLLED_TAPS * math.prod(map(taps_on_data, request.window.axes))


def _by_teams(request: Request, out: tuple[str, str]) -> list[Step]:
    *outer, last = request.window.axes
    width = 1 if is_costly(request) else tiling.lanes(request.dtype.itemsize)
    pack = _team_pack(request, width)
    width = tiling.neighbours(request, pack, width)
    aligned_rows = not last.adaptive and last.dilation == 1
    edges = (last.size, last.kernel, last.stride * (last.windows > 1), last.before, last.high)
    load_width = math.gcd(width, *edges) if aligned_rows else 1
    tile = Tile(pack=pack, load_width=load_width)
    geometry = Geometry(request, tile)
    rows, row_loads = math.prod(map(taps_on_data, outer)), -(-taps_on_data(last) // load_width)
    interleaved = has_channels_last(request) and request.channels // tile.pack >= BLOCK // _WARP
    # Where windows lie far apart, only threads of one window can read neighbouring cells.
    apart = last.windows == 1 or last.size // last.windows >= 8 * load_width
    coalescing = min(row_loads, _WARP) if apart and not interleaved else 1
    wanted = max(coalescing, _BUSY_THREADS // geometry.items)
    loads = rows * row_loads
    team = _power_of_two(min(wanted, loads // _LEAST_LOADS, _WARP if interleaved else BLOCK))
    parts = _power_of_two(min(wanted, loads // _LEAST_LOADS_TO_SPLIT, _MOST_PARTS * team) // team)
    across = min(team * parts, _power_of_two(row_loads))
    down = team * parts // across
    terms = -(-rows // down) * -(-row_loads // across) * load_width
    header, types, constants, options = reducer(request, terms + parts // team)
    constants |= {"TEAM": team, "INTERLEAVED": interleaved, "REDUCER_BYTES": _REDUCER_BYTES}
    in_flight = _LOADS_IN_FLIGHT // (1 if has_channels_last(request) else pack)
    unrolled = max(_power_of_two(min(in_flight, row_loads // across // 2)), 4)
    constants["UNROLLED_LOADS"] = 1 if is_costly(request) else unrolled
    sharing = geometry.pack(*geometry.divisor(across), down, parts)

    def launch(stage: str, parts: int = 1) -> Launch:
        settings = {**constants, "STAGE": stage}
        program = geometry.program("pool_team", types, settings, ("options", header))
        arrays = ("image", "partials", *out)
        return geometry.launch(program, arrays, sharing, options, team=team, parts=parts)

    if parts == 1:
        return [launch("WHOLE")]
    shape = (parts, geometry.items, tile.pack, _REDUCER_BYTES)
    return [
        Allocate("partials", shape, np.dtype(np.uint8)),
        launch("SPLIT", parts),
        launch("MERGE"),
    ]


def _team_pack(request: Request, width: int) -> int:
    if has_channels_last(request):
        return shapes.channel_pack(request, width)
    # Planes share a thread's arithmetic, but where windows are narrow they crowd the cache.
    is_global = request.window.windows[-1] == 1
    return shapes.pack_up_to(request, min(width, _GLOBAL_PLANES if is_global else 2))


def _power_of_two(limit: int) -> int:
    """Return the largest power of two up to `limit`, or 1."""
    return 1 << max(limit.bit_length() - 1, 0)
