"""Seeded arrays of the values that trip kernels up."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from .. import _dtypes as dtypes

#: The names of the dtypes that cases use. bfloat16 is among them if `ml_dtypes` is installed.
DTYPES: tuple[str, ...] = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
    *(("bfloat16",) if find_spec("ml_dtypes") else ()),
)


def dtype_named(name: Any) -> np.dtype:
    """Return the dtype called `name`. NumPy knows bfloat16 only once `ml_dtypes` is imported."""
    return np.dtype(import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def float_limits(dtype: np.dtype) -> Any:
    """Return the `finfo` of a floating-point or complex `dtype`."""
    return import_module("ml_dtypes").finfo(dtype) if dtype.kind == "V" else np.finfo(dtype)


def draw(rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype, fill: str) -> Any:
    """Return an array of the kind that `fill` names; see `Sample`."""
    if dtype.kind == "b":
        return rng.random(shape) < rng.choice([0.1, 0.5, 0.9])
    if fill == "bits":
        return rng.integers(256, size=(*shape, dtype.itemsize), dtype=np.uint8).view(dtype)[..., 0]
    if dtype.kind == "c":
        return draw(rng, (*shape, 2), dtypes.real_part(dtype), fill).view(dtype)[..., 0]
    if dtypes.is_integer(dtype):
        return _integers(rng, shape, dtype, fill)
    return _floats(rng, shape, dtype, fill).astype(dtype)


def _integers(rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype, fill: str) -> Any:
    low, high = dtypes.extremes(dtype)
    if fill in ("ties", "negative", "positive"):
        start = {"ties": max(low, -2), "negative": low, "positive": 1}[fill]
        return rng.integers(start, start + 4, shape, dtype)
    if fill == "plain":
        return rng.integers(max(low, -1000), min(high, 1000), shape, dtype, endpoint=True)
    values = rng.integers(low, high, shape, dtype, endpoint=True)
    return _sprinkled(rng, values, [low, low + 1, high - 1, high, high])


def _floats(rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype, fill: str) -> Any:
    if fill == "ties":
        return rng.integers(-2, 3, shape).astype(np.float64)
    if fill == "plain":
        return rng.standard_normal(shape)
    if fill in ("positive", "negative"):
        return rng.uniform(0.5, 2, shape) * (1 if fill == "positive" else -1)
    if fill in ("huge", "tiny"):
        # Their squares overflow or vanish, yet sums and norms of them are normal numbers.
        limits = float_limits(dtype)
        scale = float(limits.max if fill == "huge" else limits.smallest_normal) ** 0.6
        return rng.uniform(0.5, 2, shape) * rng.choice([-scale, scale], shape)
    specials = {"nan": [np.nan], "special": [np.nan, np.inf, -np.inf, -np.inf, 0.0, -0.0]}[fill]
    return _sprinkled(rng, rng.standard_normal(shape), specials)


def _sprinkled(rng: np.random.Generator, values: np.ndarray, specials: list[Any]) -> Any:
    share = rng.choice([2 / max(values.size, 2), 0.03, 0.3, 0.9])
    chosen = rng.choice(np.array(specials, values.dtype), values.shape)
    return np.where(rng.random(values.shape) < share, chosen, values)
