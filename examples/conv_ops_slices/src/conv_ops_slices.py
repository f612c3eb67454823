"""A backend for conv_ops: max and min pools as one strided slice for each tap."""

from collections.abc import Callable
from itertools import product

import numpy as np

from conv_ops import Axis, Backend, Request, hookimpl


def tap_slices(axis: Axis, tap: int) -> tuple[slice, slice]:
    """Return the windows that have this tap on data, and the cells that they read."""
    offset = tap * axis.dilation - axis.before
    first = max(-((offset - axis.low) // axis.stride), 0)
    count = max(min(-((offset - axis.high) // axis.stride), axis.windows) - first, 0)
    start = first * axis.stride + offset
    return slice(first, first + count), slice(start, start + count * axis.stride, axis.stride)


class Slices(Backend):
    name = "slices"
    priority = 5  # Below `cpu`, so it runs only when it is named.
    operations = dict.fromkeys(("max_pool", "min_pool"), ("channels_last", "cropping"))

    def declines(self, request: Request) -> str | None:
        return None if request.dtype.kind == "f" else "it takes only NumPy's floats"

    def prepare(self, request: Request) -> Callable[[np.ndarray, np.ndarray], None]:
        is_max = request.operation == "max_pool"
        merge, identity = (np.maximum, -np.inf) if is_max else (np.minimum, np.inf)
        channel = (slice(None),) if request.channels_last else ()
        taps = [[tap_slices(axis, j) for j in range(axis.kernel)] for axis in request.window.axes]

        def kernel(image: np.ndarray, pooled: np.ndarray) -> None:
            pooled.fill(identity)
            for tap in product(*taps):
                windows, cells = zip(*tap, strict=True)
                target = pooled[(..., *windows, *channel)]
                merge(target, image[(..., *cells, *channel)], out=target)

        return kernel


@hookimpl
def conv_ops_backends() -> list[Backend]:
    return [Slices()]
