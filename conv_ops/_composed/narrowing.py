"""Sums and averages into an integer dtype that may not hold them.

So a backend's integer results are only these: a sum in 64 bits, and an average of integers in
their own dtype or in 64 bits.
"""

from typing import Any

import numpy as np

from .. import _dtypes as dtypes
from .._request import Request
from .toolkit import Toolkit

_FLOAT64 = np.dtype(np.float64)


def applies(request: Request) -> bool:
    """Whether the result of `request` must be checked against its dtype."""
    within_input_range = request.operation == "avg_pool" and isinstance(request.divisor, str)
    keeps_dtype = request.result_dtype == request.dtype
    return request.checked_range and not (within_input_range and keeps_dtype)


def run(tools: Toolkit, request: Request, x: Any, out: Any) -> None:
    """Fill `out` from the same pool in a wide dtype, or raise before writing."""
    xp, unchecked = tools.xp, request.replace(checked_range=False)
    wrapped = False
    if dtypes.is_integer(request.dtype):
        negates = isinstance(request.divisor, int) and request.divisor < 0
        wide_dtype = dtypes.INDEX if negates else dtypes.sum_dtype(request.dtype)
        wide = tools.run(unchecked.replace(result_dtype=wide_dtype), x)
        if request.dtype.itemsize == 8:
            estimate = tools.run(unchecked.replace(result_dtype=_FLOAT64), x)
            wrapped = bool((xp.abs(estimate - wide) > 2.0**62).any())
            wide = estimate if wrapped else wide
    else:
        wide = xp.rint(tools.run(unchecked.replace(result_dtype=_FLOAT64), x))
    check_range(wide.min().item(), wide.max().item(), request.result_dtype, wrapped)
    out[...] = wide


def check_range(low: float, high: float, dtype: np.dtype, wrapped: bool = False) -> None:
    """Raise unless the integer `dtype` holds results from `low` to `high`."""
    lowest, highest = dtypes.extremes(dtype)
    if wrapped or not lowest <= low <= high <= highest:
        raise ResultOverflowError(
            f"dtype={dtype.name!r} cannot hold the results, which run from {low} "
            f"to {high}; pass a wider dtype, such as 'float64'"
        )


class ResultOverflowError(OverflowError, ValueError):
    """A requested integer dtype cannot hold a result."""
