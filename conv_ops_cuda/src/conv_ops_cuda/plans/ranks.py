"""Plans for median and mode pools."""

import math

from conv_ops import Request

from . import numbers, tiling
from .geometry import Geometry, taps_on_data
from .steps import Allocate, Sort, Step

#: The most values sorted at once, unless a single window has more.
_CHUNK_VALUES = 2**24


def rank_pool(request: Request) -> list[Step]:
    """Sort small windows in registers, and others through CuPy, a chunk at a time."""
    taps = math.prod(request.window.kernel)
    dtype = numbers.value_dtype(request.dtype)
    in_registers = tiling.can_fix(request) and taps * dtype.itemsize <= 4 * tiling.UNROLLED_TAPS
    geometry, types = Geometry(request, fixed=in_registers), numbers.operand_types(request)
    constants: dict[str, int | str] = {
        "MEDIAN": request.operation == "median_pool",
        "OMIT_NAN": request.omit_nan,
        "MASKED": request.mask,
        "HIGHEST": numbers.extreme(request.dtype, highest=True),
    }
    along = [taps_on_data(axis) for axis in request.window.axes]
    count = math.prod(along)
    slots = geometry.pack(*(field for n in (*along, count) for field in geometry.divisor(n)))
    if in_registers:
        constants |= {"SLOTS": taps, "TOP_BIT": 1 << max((taps - 1).bit_length() - 1, 0)}
        program = geometry.program("rank", types, constants)
        return [geometry.launch(program, ("image", "mask", "out"), slots)]
    gather = geometry.program("rank_gather", types, constants)
    pick = geometry.program("rank_pick", types, constants)
    steps: list[Step] = []
    chunk = max(_CHUNK_VALUES // count, 1)
    for first in range(0, geometry.items, chunk):
        windows, values = min(chunk, geometry.items - first), (slots, geometry.pack(first))
        steps += [
            Allocate("values", (windows, count), dtype),
            Allocate("tallies", (windows, 2), geometry.unsigned, zeroed=True),
            geometry.launch(
                gather, ("image", "mask", "values", "tallies"), *values, items=windows * count
            ),
            Sort("values"),
            geometry.launch(pick, ("values", "tallies", "out"), *values, items=windows),
        ]
    return steps
