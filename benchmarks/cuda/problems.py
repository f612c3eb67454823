"""What is timed on a GPU."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..problem import Problem, problem
from ..sweep import OPERATIONS, random_problem

# The larger side of a drawn problem is several times a GPU's cache, even in bytes.
_SWEEP_CELLS = (60_000_000, 120_000_000)
_SWEEP_TAPS = 3_000_000_000


def standard(seed: int) -> Iterator[Problem]:
    """Layers of well-known networks, and then shapes that nobody has tuned on."""
    rng = np.random.default_rng(seed)
    pools: list[Any] = [
        ((128, 64, 112, 112), 3, 2, 1),
        ((256, 128, 56, 56), 2, 2),
        ((8, 256, 20, 20), 5, 1, 2),
    ]
    patches: list[Any] = [
        ((64, 3, 224, 224), 7, 2, 3),
        ((64, 64, 56, 56), 3, 1, 1),
        ((8, 512, 7, 7), 3, 1, 1),
    ]
    for shapes, batch in ((pools, 256), (patches, 128)):
        size = rng.integers(40, 90), rng.integers(40, 90) | 1
        shapes.append(((batch, rng.integers(48, 128), *size), 3, int(rng.integers(1, 3)), 1))
    for data in ("float32", "float16"):
        for name in ("im2col", "col2im"):
            yield from (problem(name, *shape, data=data) for shape in patches)
        for last in (False, True):
            make = partial(problem, data=data, channels_last=last)
            for name in ("max_pool", "avg_pool", "max_pool_backward", "avg_pool_backward"):
                yield from (make(name, *shape) for shape in pools)
            yield make("max_pool", *pools[0], return_indices=True)
            yield make("max_pool_and_backward", *pools[0])
            yield make("max_pool", (8, 32, 32, 112, 112), 2, 2)
            yield make("adaptive_avg_pool", (1024, 2048, 7, 7), 1)
            yield make("adaptive_avg_pool_backward", (1024, 2048, 7, 7), 1)
            yield make("adaptive_avg_pool", (1, 3, 2048, 2048), 1)
            yield make("adaptive_max_pool", (256, 128, 45, 45), 7)
    yield problem("max_pool", (1, 3, 8, 8), 2, 2)


def drawn(count: int, seed: int) -> Iterator[Problem]:
    """Large calls of every function, in any rank, layout and dtype."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        cells = int(rng.integers(*_SWEEP_CELLS))
        yield random_problem(OPERATIONS[index % len(OPERATIONS)], rng, cells, _SWEEP_TAPS)
