"""The shapes that families share: fixed ones from well-known networks, and fresh ones."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .case import Case
from .interfaces import case
from .problem import Ints, problem

T = TypeVar("T")


class Shape(NamedTuple):
    """An input as (N, C, *spatial), and its window."""

    shape: Ints
    kernel: int
    stride: int = 1
    padding: int = 0


PATCHES = [
    Shape((8, 3, 224, 224), 7, 2, 3),
    Shape((1, 64, 56, 56), 3, 1, 1),
    Shape((8, 256, 14, 14), 3, 1, 1),
    Shape((8, 512, 7, 7), 3, 1, 1),
    Shape((8, 3, 224, 224), 16, 16),
]
POOLS = [
    Shape((8, 64, 112, 112), 3, 2, 1),
    Shape((8, 128, 56, 56), 2, 2),
    Shape((8, 256, 20, 20), 5, 1, 2),
    Shape((8, 192, 28, 28), 3, 1, 1),
]
TINY = Shape((1, 3, 8, 8), 2, 2)

_WINDOWS = [(2, 2, 0), (3, 1, 1), (3, 2, 1), (3, 2, 0), (3, 3, 0), (4, 4, 0), (5, 1, 2), (5, 2, 2)]


def pick(rng: np.random.Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> int:
    return round(low * (high / low) ** rng.random())


def fresh(rng: np.random.Generator, count: int, *, columns: bool = False) -> Iterator[Shape]:
    """Shapes that nobody has tuned on: by turns one colour image, and a batch of feature maps.

    The larger of the input and, with `columns`, its patches has 0.5 to 5 million cells.
    """
    for index in range(count):
        kernel, stride, padding = pick(rng, _WINDOWS)
        cells = log_uniform(rng, 5e5, 5e6) / (max(1, kernel / stride) ** 2 if columns else 1)
        batch, channels = 1, 3
        if index % 2:
            batch, channels = pick(rng, (1, 2, 4, 8)), log_uniform(rng, 16, 320)
        side, aspect = (cells / batch / channels) ** 0.5, rng.uniform(0.75, 1.33)
        size = max(7, round(side * aspect)), max(7, round(side / aspect)) | 1
        yield Shape((batch, channels, *size), kernel, stride, padding)


def fixed_then_fresh(
    operation: str, fixed: Sequence[Shape], count: int = 2, **options: Any
) -> Callable[[np.random.Generator], Iterator[Case]]:
    """A family's cases: `operation` on the `fixed` shapes, and on `count` fresh ones."""

    def cases(rng: np.random.Generator) -> Iterator[Case]:
        for shape in (*fixed, *fresh(rng, count, columns=operation in ("im2col", "col2im"))):
            yield case(problem(operation, *shape, **options))

    return cases
