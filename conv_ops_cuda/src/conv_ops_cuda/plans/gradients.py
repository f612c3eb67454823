"""Plans for the pools' gradients, and for unpooling."""

import math

import numpy as np

from conv_ops import Axis, Request, Window

from . import numbers, reducers, shapes, tiling
from .geometry import Geometry, Tile, has_channels_last
from .pools import pool, with_whole_axes_joined
from .steps import Allocate, Launch, RaiseFault, Step

_FAULT = Allocate("fault", (1,), np.dtype(np.uint64), zeroed=True)


def max_backward(request: Request) -> list[Step]:
    """Check the indices, unless a forward pool made them, and gather."""
    request = with_whole_axes_joined(request)
    steps: list[Step] = []
    if not request.trusted_indices:
        steps += [_FAULT, _check(request), RaiseFault()]
    geometry, types = gathering(request)
    program = geometry.program("max_backward", types, {})
    return [*steps, geometry.launch(program, ("pooled", "indices", "out"))]


def _check(request: Request) -> Launch:
    pack = shapes.pack_up_to(request, 4)
    depth = 4 // pack if request.window.rank > 1 else 1
    windows = Geometry(
        request, Tile(4 // pack // depth, depth, pack), fixed=tiling.can_fix(request)
    )
    count = windows.pack(math.prod(request.inputs[0].shape))
    return windows.launch(windows.program("check_indices", {}, {}), ("indices", "fault"), count)


def avg_backward(request: Request) -> list[Step]:
    """Gather each cell's shares."""
    request = with_whole_axes_joined(request)
    (geometry, types), (rule, divisor) = gathering(request), reducers.divisor(request)
    if abs(divisor) >= 2**64:
        types["Total"] = "double"
    program = geometry.program("avg_backward", types, {"DIVISOR": rule})
    return [geometry.launch(program, ("pooled", "out"), numbers.options(divisor=divisor))]


def lp_backward(request: Request) -> list[Step]:
    """Pool again into doubles, since the gradient needs each norm, and gather."""
    request = with_whole_axes_joined(request)
    float64, shape = np.dtype(np.float64), request.inputs[0].shape
    infinite = request.p == math.inf
    forward = request.replace(operation="lp_pool", result_dtype=float64, indices=infinite)
    steps: list[Step] = []
    if request.p != 1:
        steps += [Allocate("norms", shape, float64)]
        steps += [Allocate("largest", shape, np.dtype(np.int64))] * infinite
        steps += pool(forward, ("norms", "largest"))
    width = 1 if reducers.is_costly(forward) else tiling.lanes(request.dtype.itemsize, 4)
    geometry = tiling.cover_geometry(request, width, unrolls=width > 1)
    constants = reducers.exponent(request) | {"OMIT_NAN": request.omit_nan}
    program = geometry.program("lp_backward", numbers.operand_types(request), constants)
    arrays = ("pooled", "image", "norms", "largest", "out")
    return [*steps, geometry.launch(program, arrays, numbers.options(p=request.p))]


def unpool(request: Request) -> list[Step]:
    """Let windows claim cells, and then fill the cells."""
    # Only flat positions matter, so one axis stands for all.
    size, count = math.prod(request.window.size), math.prod(request.window.windows)
    request = request.replace(window=Window((Axis(size, count, 1),)))
    width, last = tiling.lanes(request.dtype.itemsize, 4), has_channels_last(request)
    run, _, pack = shapes.of_search(request, width, last, one_window=True)
    tile = Tile(run, 1, pack, store_width=1 if last else run)
    windows, cells = Geometry(request), Geometry(request, tile, writes_image=True)
    claim = windows.program("unpool_claim", {}, {})
    fill = cells.program("unpool_fill", {"In": numbers.raw_type(request.dtype)}, {})
    return [
        _FAULT,
        Allocate("claims", request.outputs[0].shape, cells.unsigned, zeroed=True),
        windows.launch(claim, ("indices", "claims", "fault")),
        *([] if request.trusted_indices else [RaiseFault()]),
        cells.launch(fill, ("pooled", "claims", "out")),
    ]


def gathering(request: Request) -> tuple[Geometry, dict[str, str]]:
    """Return the geometry and types of a kernel that adds one term for each cover of a cell."""
    width = tiling.lanes(request.dtype.itemsize)
    terms = shapes.terms_per_cell(request)
    total = "u64" if numbers.is_integer(request.dtype) else numbers.float_total(request, terms)
    geometry = tiling.cover_geometry(request, width)
    return geometry, {**numbers.operand_types(request), "Total": total}
