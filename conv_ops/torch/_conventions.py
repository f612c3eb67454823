"""Torch's forms of argument."""

from collections.abc import Sequence
from typing import Any, TypeAlias

Sizes: TypeAlias = int | Sequence[int]


def spread(value: Any, rank: int) -> Any:
    """Return one entry per axis, where torch lets an int or a sequence of one stand for all."""
    if isinstance(value, (tuple, list)):
        return value if len(value) != 1 else (value[0],) * rank
    return value if getattr(value, "ndim", 0) else (value,) * rank


def check_axes(function: str, shape: Sequence[int], unbatched: int) -> None:
    """Refuse an input with neither `unbatched` axes nor one more."""
    if not 0 <= len(shape) - unbatched <= 1:
        raise ValueError(
            f"input has shape {tuple(shape)}, but this {function} takes {unbatched + 1} axes, or "
            f"{unbatched} with no batch; reshape it, or use the form for its spatial axes"
        )
