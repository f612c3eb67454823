"""The same calls on each framework's own arrays, beside that framework's own operations."""

from collections.abc import Callable, Iterator

import numpy as np

from ..case import Case, Family
from ..interfaces import case
from ..problem import problem
from ..shapes import PATCHES, POOLS, TINY, Shape, fresh, pick

_COLUMNS = {"im2col": PATCHES[1], "col2im": PATCHES[1]}
_LAYERS = {"max_pool": POOLS[0], "avg_pool": POOLS[3], **_COLUMNS}
_LARGE_IMAGE = (1, 1, 2048, 2048)
_LAZY = {
    "avg_pool": Shape(_LARGE_IMAGE, 2, 2),
    "max_pool": Shape(_LARGE_IMAGE, 3, 2, 1),
    "im2col": Shape(_LARGE_IMAGE, 16, 16),
}


def _through(
    interface: str, calls: dict[str, Shape]
) -> Callable[[np.random.Generator], Iterator[Case]]:
    def cases(rng: np.random.Generator) -> Iterator[Case]:
        for name, shape in calls.items():
            yield case(problem(name, *shape), interface)
        yield case(problem(pick(rng, list(calls)[:2]), *next(fresh(rng, 1))), interface)

    return cases


def _tiny(rng: np.random.Generator) -> Iterator[Case]:
    for interface in ("torch", "conv_ops.torch", "JAX", "Dask", "capi"):
        yield case(problem("max_pool", *TINY), interface)
    for name in _COLUMNS:
        yield case(problem(name, *TINY), "Chainer")


FAMILIES = [
    Family("torch tensors", _through("torch", _LAYERS)),
    Family("torch, forward and backward", _through("conv_ops.torch", _LAYERS), goal=3),
    Family("JAX under jit", _through("JAX", _LAYERS), goal=2),
    Family("Dask", _through("Dask", _LAZY)),
    Family("conv_ops.capi", _through("capi", _LAYERS)),
    Family("conv_ops.compat.chainer", _through("Chainer", _COLUMNS)),
    Family("frameworks, tiny input", _tiny),
]
