"""SciPy: `ndimage`'s filters, for stride 1."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import ndimage

from ..case import Contender
from ..problem import Problem
from . import is_direct_too_slow

_MODES = {"edge": "nearest", "reflect": "mirror", "symmetric": "reflect"}


def offers(problem: Problem, arrays: Sequence[np.ndarray]) -> Iterator[Contender]:
    if not problem.is_filter or problem.dtype == "float16" or "return_indices" in problem.options:
        return
    (x, *_), mode = arrays, problem.pad_mode
    match problem.operation:
        # Repeating the edge changes no extreme, so it stands in for padding that takes no part.
        case "max_pool":
            function, mode = ndimage.maximum_filter, mode or "edge"
        case "min_pool":
            function, mode = ndimage.minimum_filter, mode or "edge"
        case "avg_pool" if problem.counts_padding and x.dtype.kind == "f":
            function, mode = ndimage.uniform_filter, mode or "constant"
        case "median_pool" if mode and not is_direct_too_slow(problem):
            function = ndimage.median_filter
        case _:
            return
    keywords = {"mode": _MODES.get(mode, mode), "axes": problem.spatial_axes}
    yield Contender("SciPy", partial(function, x, problem.kernel, **keywords))
