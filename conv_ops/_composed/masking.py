"""Operations on data with a mask, as plain requests on filled data and on the mask."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .. import _dtypes as dtypes
from .._request import POOLS, Request
from .narrowing import check_range

Array: TypeAlias = np.ndarray
#: Runs a request on plain host arrays, and returns its outputs.
Runner: TypeAlias = Callable[..., tuple[Array, ...]]

#: The operations that honour a mask on their first input.
OPERATIONS = ("im2col", "max_unpool", "col2im", *POOLS)

_BOOL = np.dtype(bool)


def has_empty_window(request: Request) -> bool:
    """Whether a pool's result has masked cells even if its input has none."""
    return request.operation in POOLS and any(a.has_empty_window() for a in request.window.axes)


def run(plain: Runner, request: Request, mask: Array, data: Array, *others: Array) -> list[Array]:
    """Return the mask of the first output of `request`, and then its outputs."""
    if request.operation in ("im2col", "max_unpool"):
        carry = request.replace(dtype=mask.dtype, result_dtype=mask.dtype, pad_value=b"")
        return [*plain(carry, mask, *others), *plain(request, data, *others)]
    with np.errstate(all="ignore"):
        if request.operation == "col2im":
            empty, *results = _merge(plain, request, mask, data, *others)
        elif request.operation in ("max_pool", "min_pool"):
            empty, *results = _extreme(plain, request, mask, data)
        else:
            empty = ~_any(plain, request, ~mask)
            results = [_reduce(plain, request, mask, data, empty)]
    np.copyto(results[0], np.zeros((), results[0].dtype), where=empty)
    return [empty, *results]


def _filled(data: Array, mask: Array, value: Any) -> Array:
    return np.where(mask, np.array(value, data.dtype), data)


def _any(plain: Runner, request: Request, flags: Array) -> Array:
    return plain(request.related("max_pool", dtype=_BOOL, result_dtype=_BOOL), flags)[0]


def _sums(plain: Runner, request: Request, values: Array, dtype: np.dtype) -> Array:
    sums = request.related("sum_pool", dtype=dtypes.native(values.dtype), result_dtype=dtype)
    return plain(sums, values)[0]


def _widest(request: Request) -> np.dtype:
    return np.dtype(np.complex128 if request.dtype.kind == "c" else np.float64)


def _divide(total: Array, divisor: Array) -> Array:
    # Complex division would spread an infinity in one part to the other as NaN.
    for part in (total.real, total.imag) if total.dtype.kind == "c" else (total,):
        part /= divisor
    return total


def _extreme(plain: Runner, request: Request, mask: Array, data: Array) -> list[Array]:
    identity = dtypes.extremes(request.dtype)[request.operation == "min_pool"]
    results = plain(request, _filled(data, mask, np.nan if request.omit_nan else identity))
    first_kept = request.related("max_pool", dtype=_BOOL, result_dtype=_BOOL)
    kept, *places = plain(first_kept.replace(indices=request.indices), ~mask)
    if request.indices and not request.omit_nan:
        # Where the identity wins, a masked cell may have tied with it.
        np.copyto(results[1], np.where(kept, places[0], -1), where=results[0] == identity)
    return [~kept, *results]


def _reduce(plain: Runner, request: Request, mask: Array, data: Array, empty: Array) -> Array:
    if request.operation in ("median_pool", "mode_pool"):
        return plain(request.replace(mask=True), data, mask)[0]
    if request.operation != "avg_pool":
        return plain(request, _filled(data, mask, 0))[0]
    means = _average(plain, request, mask, data, empty)
    if dtypes.is_integer(request.result_dtype) and means.size:
        means = np.rint(means) if means.dtype.kind == "f" else means
        low, high = means.min(keepdims=True).item(), means.max(keepdims=True).item()
        check_range(low, high, request.result_dtype)
    return means.astype(request.result_dtype)


def _average(plain: Runner, request: Request, mask: Array, data: Array, empty: Array) -> Array:
    skipped = mask | np.isnan(data) if request.omit_nan else mask
    values = _filled(data, skipped, 0)
    divisor: Any = request.divisor
    if isinstance(divisor, str):
        divisor = request.divisors()[..., None] if request.channels_last else request.divisors()
    if request.divisor in ("valid", "padded"):
        divisor = divisor - _sums(plain, request, skipped, dtypes.INDEX)
    divisor = np.where(empty, 1, divisor)
    if dtypes.is_integer(request.dtype) and dtypes.is_integer(request.result_dtype):
        whole = np.minimum(divisor, 2**62).astype(np.int64)
        return dtypes.rounded_quotient(_exact_sums(plain, request, values), whole)
    means = _divide(_sums(plain, request, values, _widest(request)), divisor)
    if request.omit_nan:
        means[~(empty | _any(plain, request, ~skipped))] = np.nan
    return means


def _exact_sums(plain: Runner, request: Request, values: Array) -> Array:
    wide = dtypes.sum_dtype(request.dtype)
    if request.dtype.itemsize < 8:
        return _sums(plain, request, values, wide).astype(np.int64)
    # A sum of 64-bit integers needs more bits, so add the halves apart and join them in Python's.
    high, low = (_sums(plain, request, half, wide) for half in divmod(values, wide.type(2**32)))
    return high.astype(object) * 2**32 + low.astype(object)


def _merge(
    plain: Runner, request: Request, mask: Array, data: Array, *weights: Array
) -> list[Array]:
    reaches = request.replace(dtype=_BOOL, result_dtype=_BOOL, reduce="max", weights=False)
    empty = plain(reaches, mask)[0] & ~plain(reaches, ~mask)[0]
    if request.reduce != "mean":
        identity = dtypes.extremes(request.dtype)[0] if request.reduce == "max" else 0
        return [empty, *plain(request, _filled(data, mask, identity))]
    (total,) = plain(
        request.replace(result_dtype=_widest(request)), _filled(data, mask, 0), *weights
    )
    (share,) = plain(request.replace(dtype=_BOOL, result_dtype=np.dtype(float)), ~mask, *weights)
    return [empty, _divide(total, np.where(share == 0, 1, share)).astype(request.result_dtype)]
