"""The Reducer that each pool compiles in."""

import math
from typing import NamedTuple

import numpy as np

from conv_ops import Request

from . import numbers
from .geometry import taps_on_data


class Reducer(NamedTuple):
    """A header that defines the struct Reducer, with what it needs."""

    header: str
    types: dict[str, str]
    constants: dict[str, int | str]
    options: np.ndarray


def reducer(request: Request, terms: int) -> Reducer:
    """Return the Reducer of a pool in which one thread takes up to `terms` cells in turn."""
    types = numbers.operand_types(request)
    constants: dict[str, int | str] = {"OMIT_NAN": request.omit_nan, "INDICES": request.indices}
    if request.operation == "lp_pool" and not request.indices:
        # A double holds the square of any narrower number. For a tiny p no power can overflow,
        # but the root of a scaled sum could.
        squares_fit = request.dtype != np.float64 and request.p == 2
        unscaled = squares_fit or request.p == 1 or request.p < 1 / 16
        constants |= exponent(request) | {"SCALED": not unscaled}
        return Reducer("norm", types, constants, numbers.options(p=request.p))
    if request.operation in ("sum_pool", "avg_pool"):
        rule, given = divisor(request)
        constants |= {"AVERAGE": request.operation == "avg_pool", "DIVISOR": rule}
        types["Total"], types["Quotient"] = _sum_types(request, terms, given)
        return Reducer("sum", types, constants, numbers.options(divisor=given))
    largest = request.operation != "min_pool"
    constants |= {
        "LARGEST": largest,
        "MAGNITUDES": request.operation == "lp_pool",
        "IDENTITY": numbers.extreme(request.dtype, highest=not largest),
    }
    return Reducer("extreme", types, constants, numbers.options())


def is_costly(request: Request) -> bool:
    """Whether the Reducer has so much code that it should not be unrolled."""
    if request.operation == "lp_pool":
        return request.p not in (1, 2, math.inf) or request.dtype == np.float64
    return request.operation == "avg_pool" and _sum_types(request, 1, 1)[0] == "Wide"


def exponent(request: Request) -> dict[str, int | str]:
    """Return the constants for an lp pool's `p`. POWER is 0 where `pow` is needed."""
    power = int(request.p) if request.p in (1, 2) else 0
    return {"POWER": 1 if request.p == math.inf else power, "INFINITE": request.p == math.inf}


def divisor(request: Request) -> tuple[str, int]:
    """Return an average's Rule, and the divisor that GIVEN stands for."""
    window = request.window
    if isinstance(request.divisor, int):
        return "GIVEN", request.divisor
    if window.adaptive:
        return "VALID", 1
    all_full = all(
        axis.before <= 0 and axis.reach - axis.before <= axis.high for axis in window.axes
    )
    if request.divisor == "kernel" or (all_full and not request.omit_nan):
        return "GIVEN", math.prod(window.kernel)
    return request.divisor.upper(), math.prod(window.kernel)


def _sum_types(request: Request, terms: int, largest_divisor: int) -> tuple[str, str]:
    """Return the types in which a sum is added and divided."""
    if not numbers.is_integer(request.dtype):
        total = numbers.float_total(request, terms)
        return total, total if abs(largest_divisor) < 2**64 else "double"
    taps = math.prod(map(taps_on_data, request.window.axes))
    size = max(numbers.largest_total(request.dtype, taps), abs(largest_divisor))
    exact = "int" if size < 2**31 else "i64" if size < 2**63 else None
    if not numbers.is_integer(request.result_dtype):
        is_single = size <= 2**24 and request.result_dtype.itemsize <= 4
        return exact or "double", "float" if is_single else "double"
    return exact or ("Wide" if request.operation == "avg_pool" else "u64"), exact or "i64"
