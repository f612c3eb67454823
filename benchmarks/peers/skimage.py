"""scikit-image: `block_reduce` for windows that tile, and its modal filter."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from skimage.filters import rank
from skimage.measure import block_reduce

from ..case import Contender
from ..problem import Problem

_REDUCERS = {"min_pool": np.min, "sum_pool": np.sum, "median_pool": np.median}


def offers(problem: Problem, arrays: Sequence[np.ndarray]) -> Iterator[Contender]:
    x = arrays[0]
    if problem.options:
        return
    if problem.is_tiling and problem.operation in _REDUCERS and problem.dtype != "float16":
        block = replace(problem, batch=1, channels=1).shape_with(problem.kernel)
        run = partial(block_reduce, x, block, _REDUCERS[problem.operation])
        # Its median of integers is a float, which conv_ops rounds.
        yield Contender("scikit-image", run, slack=0 if x.dtype.kind == "f" else 0.5)
    is_one_image = problem.rank == 2 and problem.batch * problem.channels == 1
    if problem.operation == "mode_pool" and problem.is_filter and is_one_image:
        if problem.dtype == "uint8":
            footprint = np.ones(problem.kernel, np.uint8)
            yield Contender("scikit-image", partial(rank.modal, x.reshape(problem.size), footprint))
