"""How close a result must be to the right one."""

from typing import Any

import numpy as np

from .. import _dtypes as dtypes
from ._case import Case, as_tuple
from ._values import float_limits

COPIES = ("im2col", "max_unpool")
_SELECTIONS = ("max_pool", "min_pool", "median_pool", "mode_pool", "adaptive_max_pool")
# Allowed error in a sum, in roundings of the accumulator, relative to the magnitudes summed.
_ROUNDINGS = 32


def tolerance(case: Case, expected: np.ndarray, number: int = 0) -> Any:
    """Return the error allowed in each cell of result `number`, or None if there may be none."""
    selects = case.function in COPIES + _SELECTIONS or case.options.get("reduce") == "max"
    if selects or dtypes.is_integer(expected.dtype):
        return None
    limits = float_limits(expected.dtype)
    accumulator = min(float(limits.eps), float(np.finfo(np.float32).eps))
    last_place = float(limits.eps) * np.abs(_wide(expected)) + float(limits.smallest_subnormal)
    summed = np.abs(_on_magnitudes(case)[number])
    return _finite(_roundings(case) * accumulator * summed) + _finite(last_place)


def mismatch(actual: Any, expected: np.ndarray, allowed: Any, bitwise: bool = False) -> str | None:
    """Say how `actual` differs from `expected` by more than `allowed`, or return None."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"got {actual.dtype} {actual.shape}, expected {expected.dtype} {expected.shape}"
    if bitwise or dtypes.is_integer(expected.dtype):
        wrong = (_bytes(actual) != _bytes(expected)).any(axis=-1)
    else:
        got, want = _wide(actual), _wide(expected)
        wrong = _differs(got.real, want.real, allowed) | _differs(got.imag, want.imag, allowed)
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0].tolist())
    margin = "exactly" if allowed is None else f"within {allowed[first]:.3g}"
    return (
        f"{wrong.sum()} of {wrong.size} cells are wrong; at {first} of {wrong.shape} got "
        f"{actual[first]!r}, expected {expected[first]!r} {margin}"
    )


def _roundings(case: Case) -> float:
    p = case.options.get("p", 2) if case.function.startswith("lp") else 1
    if p in (1, np.inf):
        return _ROUNDINGS
    # A root multiplies the rounding of its exponent, 1 / p, by the logarithm of its result.
    largest = _finite(_size(case.arguments[-2].array())).max(initial=0) or 1
    return (_ROUNDINGS + (0 if p == 2 else abs(np.log(largest)))) * max(p, 1 / p)


def _on_magnitudes(case: Case) -> tuple[np.ndarray, ...]:
    """Return the case's results on absolute values, which bound every partial sum."""
    arguments, options = case.inputs()
    arguments = [_size(value) if isinstance(value, np.ndarray) else value for value in arguments]
    if case.function.endswith("max_pool_backward"):
        arguments[1] = case.arguments[1].array()
    options.pop("dtype", None)
    if "pad_value" in options:
        # As a complex number, so that a NaN leaves the other part's bound finite.
        options["pad_value"] = float(_size(np.array(options["pad_value"], complex)))
    return as_tuple(case.call(*arguments, **options, backend="reference"))


def _size(array: np.ndarray) -> np.ndarray:
    wide = _wide(array)
    if wide.dtype.kind == "c":
        # A sum's real part can be finite while its imaginary part is not.
        return np.hypot(_finite(wide.real), _finite(wide.imag))
    return np.where(np.isinf(wide), 0, np.abs(wide))


def _finite(array: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(array), array, 0)


def _wide(array: np.ndarray) -> np.ndarray:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _bytes(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array)[..., None].view(np.uint8)


def _differs(got: np.ndarray, want: np.ndarray, allowed: Any) -> np.ndarray:
    same = (got == want) | (np.isnan(got) & np.isnan(want))
    return ~(same if allowed is None else same | (np.abs(got - want) <= allowed))
