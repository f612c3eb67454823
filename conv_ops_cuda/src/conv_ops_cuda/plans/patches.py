"""Plans for im2col and col2im."""

import math

import numpy as np

from conv_ops import Request

from . import numbers, tiling
from .geometry import Geometry, Tile, constant_list, has_channels_last
from .steps import ALIGNMENT, Step, by_value


def im2col(request: Request) -> list[Step]:
    """Copy by strips where loads and stores then both coalesce, and else in the columns' order."""
    types = {"In": numbers.raw_type(request.dtype)}
    fill = by_value(request.pad_value or bytes(request.dtype.itemsize))
    width = tiling.lanes(request.dtype.itemsize, ALIGNMENT)
    if _fastest_group(request) == _fastest_in_image(request) and _suits_strips(request):
        tile = tiling.strip_tile(request, width, shares_loads=False)
        geometry, kernel = Geometry(request, tile, fixed=True), request.window.kernel
        spread = tiling.unrolled_rows(request, tile) == 1 or math.prod(kernel) > 32
        program = geometry.program("im2col", types, {"SPREAD": spread})
        items = geometry.items * (math.prod(kernel[:-1]) if spread else 1)
        layout = _columns(request, geometry)
        return [geometry.launch(program, ("image", "out"), layout, fill, items=items)]
    run, rank = min(width, 8), request.window.rank
    places = {"n": [0], "c": [1], "k": range(2, 2 + rank), "o": range(2 + rank, 2 + 2 * rank)}
    meanings = [place for group in request.layout for place in places[group]]
    shape = request.outputs[0].shape
    geometry, size = Geometry(request, Tile(run)), math.prod(shape)
    types["MEANINGS"] = constant_list(meanings)
    program = geometry.program("im2col_any", types, {"ONE_LINE": shape[-1] % run == 0})
    digits = geometry.pack(size, *(field for n in shape for field in geometry.divisor(n)))
    return [geometry.launch(program, ("image", "out"), digits, fill, items=-(-size // run))]


def col2im(request: Request) -> list[Step]:
    """Gather each cell from the columns."""
    width = tiling.lanes(request.dtype.itemsize)
    pack = tiling.channel_pack(request, width) if _fastest_group(request) == "c" else 1
    # A run of one stride reads neighbouring windows in neighbouring threads.
    geometry = tiling.cover_geometry(request, math.gcd(request.window.axes[-1].stride, width), pack)
    types = numbers.operand_types(request)
    if request.reduce == "max":
        total = types["Value"]
    elif numbers.is_integer(request.result_dtype):
        total = "u64"
    elif request.reduce == "mean" or request.pad_mode != "constant":
        # With a double, the mean of equal values is that value, so it inverts im2col exactly.
        total = "double"
    else:
        total = numbers.float_total(request, math.prod(map(tiling.covers, request.window.axes)))
    weight = numbers.item_type(request.inputs[-1].dtype) if request.weights else "float"
    program = geometry.program(
        "col2im",
        {**types, "Total": total, "Weight": weight},
        {"REDUCE": request.reduce.upper(), "WEIGHTED": request.weights},
    )
    return [geometry.launch(program, ("columns", "weights", "out"), _columns(request, geometry))]


def _fastest_group(request: Request) -> str:
    sizes = request.groups_of("columns")
    return next((g for g in reversed(request.layout) if math.prod(sizes[g]) > 1), "o")


def _fastest_in_image(request: Request) -> str:
    return "c" if has_channels_last(request) else "o"


def _suits_strips(request: Request) -> bool:
    # A warp stores one tap at a time, which must fill the 32-byte sectors that it touches.
    window = request.window
    adjacent = request.channels if has_channels_last(request) else math.prod(window.windows)
    small = request.dtype.itemsize <= ALIGNMENT
    return tiling.can_fix(request) and small and adjacent * request.dtype.itemsize >= 32


def _columns(request: Request, geometry: Geometry) -> np.ndarray:
    strides = request.strides_of("columns")
    fields = (stride for group in "ncko" for stride in strides[group])
    return geometry.pack(*geometry.divisor(request.channels), *fields)
