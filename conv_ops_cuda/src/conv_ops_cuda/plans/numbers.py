"""The C++ types that hold, compare and add each dtype."""

import math
import struct

import numpy as np

from conv_ops import Request

from .steps import by_value

_NAMES = {
    "bool": "unsigned char",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "i64",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "u64",
    "float16": "Half",
    "bfloat16": "Bfloat",
    "float32": "float",
    "float64": "double",
}

# How many terms a float may add in turn, by the size of the result, before it is less accurate
# than a pairwise sum.
_FLOAT_TERMS = {2: 4096, 4: 64, 8: 0}


def is_integer(dtype: np.dtype) -> bool:
    """Whether `dtype` is an integer or bool."""
    return dtype.kind in "biu"


def item_type(dtype: np.dtype) -> str:
    """Return the type of a real dtype's items in memory."""
    return _NAMES[dtype.name]


def raw_type(dtype: np.dtype) -> str:
    """Return a type with the size and alignment of any dtype."""
    unit = math.gcd(dtype.alignment, dtype.itemsize, 8)
    return f"Raw<{_NAMES[f'uint{8 * unit}']}, {dtype.itemsize // unit}>"


def value_dtype(dtype: np.dtype) -> np.dtype:
    """Return the dtype in which items are compared: one that fills a register."""
    if dtype.itemsize >= 4:
        return dtype
    return np.dtype(np.int32 if is_integer(dtype) else np.float32)


def operand_types(request: Request) -> dict[str, str]:
    """Return the types of a request's items: in memory, in a register, and in the result."""
    return {
        "In": item_type(request.dtype),
        "Value": item_type(value_dtype(request.dtype)),
        "Out": item_type(request.result_dtype),
    }


def extreme(dtype: np.dtype, highest: bool) -> str:
    """Return an expression for the highest or lowest value of `dtype`."""
    if not is_integer(dtype):
        return "infinity()" if highest else "-infinity()"
    return f"{_limits(dtype)[highest] % 2**64}ull"


def float_total(request: Request, terms: int) -> str:
    """Return the floating-point type in which one thread adds `terms` items."""
    result = request.result_dtype
    is_wide = value_dtype(request.dtype).itemsize == 8
    return "double" if is_wide or terms > _FLOAT_TERMS[result.itemsize] else "float"


def largest_total(dtype: np.dtype, terms: int) -> int:
    """Return a bound on the size of a sum of integers."""
    return max(map(abs, _limits(dtype))) * terms


def options(p: float = 0.0, divisor: int = 1) -> np.ndarray:
    """Pack the struct Options."""
    return by_value(struct.pack("ddQ", p, divisor, divisor % 2**64))


def _limits(dtype: np.dtype) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
