"""Every other operation, dtype and option, beside whichever library does it fastest."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..case import Case, Family
from ..interfaces import case
from ..problem import Problem, problem
from ..shapes import PATCHES, POOLS, pick

_STEM, _HALVING, _, _SMOOTHING = POOLS
_PATCHES = PATCHES[1]
_IMAGE, _PHOTO, _VOLUME = (1, 1, 1024, 1024), (1, 3, 1080, 1920), (2, 8, 32, 64, 64)
_SIGNALS, _LAST_STAGE = (8, 32, 8000), (8, 2048, 7, 7)

_PROBLEMS = {
    "min, sum and lp": [
        problem("min_pool", *_STEM),
        problem("min_pool", _IMAGE, 5, 1, 2),
        problem("sum_pool", *_HALVING),
        problem("lp_pool", *_HALVING),
        problem("lp_pool", *_SMOOTHING, p=3),
        problem("max_pool", *_SMOOTHING, nan_policy="omit"),
    ],
    "median": [
        problem("median_pool", _IMAGE, 3, 1, 1, pad_mode="edge"),
        problem("median_pool", _IMAGE, 5, 1, 2, pad_mode="edge", data="uint8"),
        problem("median_pool", (1, 1, 384, 384), 7, 1, 3, pad_mode="edge"),
        problem("median_pool", _IMAGE, 21, 1, 10, pad_mode="edge", data="uint8"),
        problem("median_pool", _IMAGE, 2, 2),
    ],
    "mode": [
        problem("mode_pool", _IMAGE, 2, 2, data="uint8"),
        problem("mode_pool", (1, 1, 64, 128, 128), 2, 2, data="uint16"),
        problem("mode_pool", (1, 1, 512, 512), 5, 1, 2, data="uint8"),
    ],
    "adaptive": [
        problem("adaptive_avg_pool", (8, 256, 20, 20), 7),
        problem("adaptive_avg_pool", (8, 256, 20, 20), 7, channels_last=True),
        problem("adaptive_max_pool", (2, 64, 100, 100), 6),
    ],
    "global": [
        problem("adaptive_avg_pool", _LAST_STAGE, 1),
        problem("adaptive_avg_pool", _LAST_STAGE, 1, channels_last=True),
        problem("adaptive_max_pool", (8, 64, 56, 56), 1),
    ],
    "indices and unpool": [
        problem("max_pool", *_HALVING, return_indices=True),
        problem("max_pool", *_SMOOTHING, return_indices=True, channels_last=True),
        problem("adaptive_max_pool", (8, 256, 20, 20), 7, return_indices=True),
        problem("max_unpool", *_HALVING),
    ],
    "backward": [
        problem("max_pool_backward", *_STEM),
        problem("avg_pool_backward", *_STEM),
        problem("avg_pool_backward", *_HALVING, channels_last=True),
        problem("lp_pool_backward", *_HALVING),
        problem("adaptive_max_pool_backward", (8, 256, 20, 20), 7),
        problem("adaptive_avg_pool_backward", (8, 256, 20, 20), 7),
    ],
    "pad modes": [
        problem("im2col", *_PATCHES, pad_mode="reflect"),
        problem("col2im", *_PATCHES, pad_mode="wrap"),
        problem("max_pool", _IMAGE, 3, 1, 1, pad_mode="edge"),
        problem("avg_pool", _IMAGE, 5, 1, 2, pad_mode="symmetric"),
    ],
    "col2im mean and max": [
        problem("col2im", (1, 3, 512, 512), 32, 16, reduce="mean", channels_last=True),
        problem("col2im", *_PATCHES, reduce="mean"),
        problem("col2im", *_PATCHES, reduce="max"),
    ],
    "other layouts": [
        *(problem("im2col", *_PATCHES, layout=name) for name in ("nkco", "ncok", "nock", "ckno")),
        problem("col2im", *_PATCHES, layout="nock"),
        problem("col2im", *_PATCHES, channels_last=True),
    ],
    "uint8": [
        problem("max_pool", *_STEM, data="uint8"),
        problem("max_pool", _PHOTO, 3, 1, 1, data="uint8", channels_last=True),
        problem("avg_pool", _PHOTO, 4, 4, data="uint8", dtype="uint8", channels_last=True),
        problem("im2col", *_PATCHES, data="uint8"),
    ],
    "float16 and float64": [
        problem("max_pool", *_HALVING, data="float16"),
        problem("avg_pool", *_SMOOTHING, data="float16"),
        problem("col2im", *_PATCHES, data="float16"),
        problem("max_pool", *_SMOOTHING, data="float64"),
    ],
    "signals, volumes and dilation": [
        problem("max_pool", _SIGNALS, 4, 4),
        problem("im2col", _SIGNALS, 9, 4, 4),
        problem("max_pool", _VOLUME, 2, 2),
        problem("avg_pool", _VOLUME, 3, 2, 1),
        problem("im2col", (1, 64, 56, 56), 3, 1, 2, 2),
    ],
}


def _with_a_fresh_one(problems: list[Problem]) -> Callable[[np.random.Generator], Iterator[Case]]:
    def cases(rng: np.random.Generator) -> Iterator[Case]:
        yield from map(case, problems)
        model = pick(rng, problems)
        size = tuple(round(length * rng.uniform(0.7, 1.3)) | 1 for length in model.size)
        yield case(replace(model, size=size))

    return cases


FAMILIES = [Family(name, _with_a_fresh_one(problems)) for name, problems in _PROBLEMS.items()]
