"""The main operations, each with a goal of its own."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..case import Case, Family
from ..interfaces import case
from ..problem import problem
from ..shapes import PATCHES, POOLS, TINY, fixed_then_fresh, pick


def _large_windows(rng: np.random.Generator) -> Iterator[Case]:
    def filtered(name: str, size: tuple[int, ...], kernel: int, data: str) -> Case:
        # OpenCV's box filter counts the padding, and keeps the image's dtype.
        options: dict[str, Any] = {"divisor": "kernel"} if name == "avg_pool" else {}
        options |= {"dtype": data} if options and data == "uint8" else {}
        return case(problem(name, (1, 1, *size), kernel, 1, kernel // 2, data=data, **options))

    for data in ("float32", "uint8"):
        for name in ("max_pool", "avg_pool"):
            yield from (filtered(name, (2048, 2048), kernel, data) for kernel in (15, 63))
        size, kernel = tuple(rng.integers(700, 2000, 2)), int(rng.integers(11, 80)) | 1
        yield filtered(pick(rng, ("max_pool", "min_pool", "avg_pool")), size, kernel, data)


def _tiny(rng: np.random.Generator) -> Iterator[Case]:
    for name in ("max_pool", "avg_pool", "im2col", "col2im"):
        yield case(problem(name, *TINY))
    shape = [1, int(rng.integers(1, 5)), *rng.integers(5, 12, 2).tolist()]
    yield case(problem(pick(rng, ("max_pool", "avg_pool")), shape, 3, 2, 1))


FAMILIES = [
    Family("im2col", fixed_then_fresh("im2col", PATCHES), goal=4),
    Family("col2im", fixed_then_fresh("col2im", PATCHES), goal=3.5),
    Family("max", fixed_then_fresh("max_pool", POOLS), goal=2.7),
    Family("avg", fixed_then_fresh("avg_pool", POOLS), goal=2.7),
    Family("im2col, channels-last", fixed_then_fresh("im2col", PATCHES, channels_last=True), 2),
    Family("max, channels-last", fixed_then_fresh("max_pool", POOLS, channels_last=True), 2.7),
    Family("avg, channels-last", fixed_then_fresh("avg_pool", POOLS, channels_last=True), 1.6),
    Family("max with indices, then backward", fixed_then_fresh("max_pool_and_backward", POOLS), 6),
    Family("large windows", _large_windows, goal=3),
    Family("tiny input", _tiny, goal=2),
]
