"""Turn what callers pass into plain ints, tuples and strings, or say how to mend it."""

import operator
from collections.abc import Collection, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy as np

Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | np.ndarray
Padding: TypeAlias = (
    Ints
    | Sequence[SupportsIndex | Sequence[SupportsIndex]]
    | Literal["valid", "same", "same_lower"]
)
Rounding: TypeAlias = Literal["floor", "ceil", "cover_all"]
PadMode: TypeAlias = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
NanPolicy: TypeAlias = Literal["propagate", "omit"]
Divisor: TypeAlias = Literal["valid", "padded", "kernel"] | SupportsIndex

PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
MAX_RANK = 8
# Leaves room to add a few positions together in 64 bits.
MAX_EXTENT = 2**60


def is_sequence(value: object) -> bool:
    """Whether `value` gives one entry per axis, rather than one for all."""
    if isinstance(value, (str, bytes)):
        return False
    return isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0


def is_symbol(value: object) -> bool:
    """Whether `value` is a size under torch.compile, which compiles again if its value is used."""
    return type(value).__name__ == "SymInt"


def integer(name: str, value: Any, least: int = -MAX_EXTENT) -> int:
    """Return `value` as an int of at least `least`."""
    if isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name}={value!r} is a bool; pass an int")
    try:
        number = value if is_symbol(value) else operator.index(value)
    except TypeError:
        raise TypeError(f"{name}={value!r} is not an integer; pass an int") from None
    if number < least:
        raise ValueError(f"{name}={number} is too small; pass {least} or more")
    if number > MAX_EXTENT:
        raise ValueError(f"{name}={number} is past the limit; pass at most 2**60")
    return number


def entries(name: str, value: Any, rank: int) -> list[tuple[str, Any]]:
    """Return a label and a value for each of `rank` axes."""
    if not is_sequence(value):
        return [(name, value)] * rank
    if len(value) != rank:
        raise ValueError(
            f"{name}={value!r} has {len(value)} entries for {rank} spatial axes; "
            f"pass one value, or a sequence of {rank}"
        )
    return [(f"{name}[{axis}]", entry) for axis, entry in enumerate(value)]


def per_axis(name: str, value: Any, rank: int, least: int = 1) -> tuple[int, ...]:
    """Return one int of at least `least` for each of `rank` axes."""
    return tuple(integer(label, entry, least) for label, entry in entries(name, value, rank))


def checked_rank(name: str, value: object, rank: int) -> int:
    """Return `rank`, the number of spatial axes that `value` asks for, if it is allowed."""
    if not 1 <= rank <= MAX_RANK:
        raise ValueError(
            f"{name}={value!r} makes {rank} axes spatial; "
            f"pass a sequence of 1 to {MAX_RANK} entries"
        )
    return rank


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    """Return `value` if it is one of the `allowed` words."""
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(
            f"{name}={value!r} is unknown; pass one of {', '.join(map(repr, allowed))}"
        )
    return str(value)


def flag(name: str, value: object) -> bool:
    """Return `value` as a bool; truthy strings and the like are mistakes."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name}={value!r} is not a bool; pass True or False")
    return bool(value)
