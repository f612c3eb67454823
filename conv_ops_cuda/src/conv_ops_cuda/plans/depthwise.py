"""Plans for depthwise convolutions. The core composes all others from im2col and matmul."""

import math

from conv_ops import Request

from . import numbers, tiling
from .geometry import Geometry
from .gradients import gathering
from .steps import Step


def applies(request: Request) -> bool:
    """Whether each channel has one small, real filter of its own."""
    one_each = request.groups == request.channels == request.filters
    return one_each and request.dtype.kind != "c" and tiling.can_fix(request)


def depthwise(request: Request) -> list[Step]:
    """Plan a convolution or its transpose."""
    taps = math.prod(request.window.kernel)
    constants = {"TAPS": taps, "BIASED": request.bias}
    if request.operation == "conv":
        tile = tiling.strip_tile(request, tiling.lanes(request.dtype.itemsize))
        name, geometry = "depthwise", Geometry(request, tile, fixed=True)
        types = {**numbers.operand_types(request), "Total": numbers.float_total(request, taps)}
        constants["UNROLLED_ROWS"] = tiling.unrolled_rows(request, tile)
    else:
        name, (geometry, types) = "depthwise_transpose", gathering(request)
    arrays = (request.inputs[0].role, "filters", "bias", "out")
    channels = geometry.pack(*geometry.divisor(request.channels))
    return [geometry.launch(geometry.program(name, types, constants), arrays, channels)]
