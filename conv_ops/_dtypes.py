"""Which dtypes each operation takes, and which it returns."""

from typing import Any

import numpy as np

INDEX = np.dtype(np.int64)


def is_float(dtype: np.dtype) -> bool:
    """Whether `dtype` is float16, bfloat16, float32 or float64."""
    # Not by kind, which is "f" for some 8-bit floats too.
    is_numpy_float = issubclass(dtype.type, np.floating) and dtype.itemsize <= 8
    return is_numpy_float or dtype.type.__name__ == "bfloat16"


def is_integer(dtype: np.dtype) -> bool:
    """Whether `dtype` is an integer or bool."""
    return dtype.kind in "biu"


def is_complex(dtype: np.dtype) -> bool:
    """Whether `dtype` is complex64 or complex128."""
    return dtype.kind == "c" and dtype.itemsize <= 16


def native(dtype: np.dtype) -> np.dtype:
    """Return `dtype` in this machine's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def real_part(dtype: np.dtype) -> np.dtype:
    """Return the dtype of one part of a complex `dtype`, or a real `dtype` itself."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def copyable(name: str, dtype: np.dtype) -> np.dtype:
    """Return `dtype` if its values are plain bits."""
    if dtype.hasobject or dtype.kind == "T" or dtype.itemsize == 0:
        raise TypeError(
            f"{name} has dtype {dtype}, whose items have no fixed size; "
            f"convert it first, as with {name}.astype('float32')"
        )
    return dtype


def numeric(name: str, dtype: np.dtype) -> np.dtype:
    """Return `dtype` if its values can be added."""
    if not (is_float(dtype) or is_integer(dtype) or is_complex(dtype)):
        raise TypeError(
            f"{name} has dtype {dtype}, but this operation takes bool, integers, and floats of up "
            f"to 64 bits; convert it first, as with {name}.astype('float64')"
        )
    return dtype


def ordered(name: str, dtype: np.dtype) -> np.dtype:
    """Return `dtype` if its values can be compared."""
    if dtype.kind == "c":
        raise TypeError(
            f"{name} has dtype {dtype}, which has no order; pass abs({name}) or {name}.real"
        )
    return numeric(name, dtype)


def sum_dtype(dtype: np.dtype) -> np.dtype:
    """Return the dtype of a sum: integers widen as in `numpy.sum`."""
    if not is_integer(dtype):
        return dtype
    return np.dtype(np.uint64 if dtype.kind == "u" else np.int64)


def mean_dtype(dtype: np.dtype) -> np.dtype:
    """Return the dtype of an average or a norm."""
    return np.result_type(dtype, np.float32) if is_integer(dtype) else dtype


def accumulator(dtype: np.dtype) -> np.dtype:
    """Return the dtype in which floats of `dtype` are added: half types widen to float32."""
    return np.dtype(np.float32) if dtype.itemsize < 4 else dtype


def weights_dtype(result: np.dtype) -> np.dtype:
    """Return the dtype in which a mean of dtype `result` takes its weights."""
    return np.dtype(np.float64 if real_part(result).itemsize == 8 else np.float32)


def common_dtype(*dtypes: np.dtype) -> np.dtype:
    """Return the floating-point dtype that holds all of `dtypes`."""
    if len(set(dtypes)) > 1:
        # NumPy has no promotion rule between bfloat16 and most other dtypes.
        dtypes = tuple(np.dtype(np.float32) if dtype.kind == "V" else dtype for dtype in dtypes)
    return mean_dtype(np.result_type(*dtypes))


def requested_dtype(requested: Any, source: np.dtype) -> np.dtype:
    """Validate the `dtype=` keyword for input of dtype `source`."""
    try:
        dtype = native(np.dtype(requested))
    except TypeError:
        raise TypeError(f"dtype={requested!r} is not a dtype; pass one such as 'float32'") from None
    if not (is_float(dtype) or is_integer(dtype) or is_complex(dtype)):
        raise TypeError(f"dtype={requested!r} is not numeric; pass an integer or float dtype")
    if source.kind == "c" and dtype.kind != "c":
        raise TypeError(
            f"dtype={requested!r} would drop the imaginary part of {source} input; "
            "pass a complex dtype, or pool x.real"
        )
    return dtype


def extremes(dtype: np.dtype) -> tuple[Any, Any]:
    """Return the lowest and highest values of an ordered `dtype`."""
    if dtype.kind == "b":
        return False, True
    if is_integer(dtype):
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return -np.inf, np.inf


def rounded_quotient(total: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    """Divide integers exactly, rounding half to even."""
    total, divisor = np.where(divisor < 0, -total, total), np.abs(divisor)
    quotient, twice_rest = total // divisor, 2 * (total % divisor)
    return quotient + ((twice_rest > divisor) | ((twice_rest == divisor) & (quotient % 2 == 1)))


def pad_bytes(value: Any, dtype: np.dtype) -> bytes:
    """Return `value` as one item of `dtype`, or no bytes at all for all-zero bits."""
    if type(value) is int and value == 0:
        return b""
    try:
        # NumPy warns as it drops an imaginary part; `_holds` refuses one that is not zero.
        drops_imaginary = isinstance(value, (complex, np.complexfloating)) and dtype.kind != "c"
        with np.errstate(all="ignore"):
            item = np.array(value.real if drops_imaginary else value, dtype)
            fits = item.ndim == 0 and not hasattr(value, "mask") and _holds(item, value)
    except (TypeError, ValueError, OverflowError):
        fits = False
    if not fits:
        raise ValueError(
            f"pad_value={value!r} does not fit dtype {dtype}; "
            "pass one value that does, or convert x to a wider dtype"
        )
    return item.tobytes() if any(item.tobytes()) else b""


def _holds(item: np.ndarray, value: Any) -> bool:
    """Whether converting `value` to `item` lost nothing but a float's last digits."""
    if item.dtype.names:
        return True
    if item.dtype.kind in "mM":
        return bool(np.isnat(item) or item == np.array(value, item.dtype.kind + "8"))
    if item.dtype.kind in "biuSU" or item.dtype.type is np.void:
        return bool(item.item() == (value.item() if hasattr(value, "item") else value))
    if value is None or isinstance(value, (str, bytes)):
        return False
    wanted, stored = complex(value), complex(item)
    keeps_imaginary = item.dtype.kind == "c" or wanted.imag == 0
    vanishes = wanted != 0 and stored == 0
    return bool(keeps_imaginary and not vanishes and np.isfinite(wanted) == np.isfinite(stored))
