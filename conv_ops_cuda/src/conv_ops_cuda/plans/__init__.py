"""Launch plans: pure functions from a request to the steps that carry it out."""

import math
from collections.abc import Callable

from conv_ops import Request

from . import depthwise, gradients, numbers, patches, pools, ranks
from .steps import Step

# The pad value is a kernel parameter, and those are limited to 4 KiB in all.
_LARGEST_ITEM = 1024

_PLANNERS: dict[str, Callable[[Request], list[Step]]] = {
    "im2col": patches.im2col,
    "col2im": patches.col2im,
    **dict.fromkeys(("max_pool", "min_pool", "sum_pool", "avg_pool", "lp_pool"), pools.pool),
    **dict.fromkeys(("median_pool", "mode_pool"), ranks.rank_pool),
    "max_pool_backward": gradients.max_backward,
    "avg_pool_backward": gradients.avg_backward,
    "lp_pool_backward": gradients.lp_backward,
    "max_unpool": gradients.unpool,
    **dict.fromkeys(("conv", "conv_transpose"), depthwise.depthwise),
}


def plan(request: Request) -> list[Step]:
    """Return the steps that fill the outputs of `request`."""
    return _PLANNERS[request.operation](request)


def why_unplannable(request: Request) -> str | None:
    """Return why `plan` cannot take a request, or None."""
    window = request.window
    if request.operation.startswith("conv") and not depthwise.applies(request):
        return "its only convolution kernels are for small depthwise filters"
    if request.dtype.itemsize > _LARGEST_ITEM:
        return f"its items are limited to {_LARGEST_ITEM} bytes"
    if "adaptive" in request.features and any(a.size * a.windows > 2**62 for a in window.axes):
        return "an adaptive axis's size times its windows is limited to 2**62"
    if request.operation == "avg_pool" and numbers.is_integer(request.result_dtype):
        if request.divisor in ("padded", "kernel") and math.prod(window.kernel) >= 2**63:
            return "an integer average's divisor is limited to 2**63"
    return None
