"""Random calls over every function, rank, layout, dtype, size and interface."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from . import families
from .case import Case, Family
from .interfaces import INTERFACES, case
from .problem import Problem, problem
from .shapes import log_uniform, pick

Draw = Callable[[np.random.Generator, int], Case]

MOST_CELLS = 40_000_000  # 160 MB of float32, which is well past a last-level cache.

_MOST_TAPS = 120_000_000  # Keeps the slowest peers to about a second a call.
_FLOATS = ("float32", "float32", "float64", "float16")
_LAYOUTS = ("ncko", "nokc", "nkco", "ncok", "nock", "ckno")
_PAD_MODES = ("edge", "reflect", "symmetric", "wrap")
_KERNELS = {1: (2, 3, 4, 5, 9, 16, 31), 2: (2, 2, 3, 3, 3, 4, 5, 7, 11), 3: (2, 3)}
OPERATIONS = (
    *("im2col", "col2im", "max_pool", "avg_pool") * 3,
    *("min_pool", "sum_pool", "lp_pool", "median_pool", "mode_pool"),
    *("adaptive_max_pool", "adaptive_avg_pool", "max_unpool"),
    *("max_pool_backward", "avg_pool_backward", "lp_pool_backward"),
    *("adaptive_max_pool_backward", "adaptive_avg_pool_backward"),
)


def sweep(count: int, seed: int, most_cells: int = MOST_CELLS) -> list[Family]:
    """`count` cases, as a family per function. The functions are dealt in shuffled rounds."""
    draws: list[tuple[str, Draw]] = [(name, partial(_draw, name)) for name in OPERATIONS]
    draws += [item for topic in families.topics() for item in getattr(topic, "SWEEP", {}).items()]
    rng = np.random.default_rng(seed)
    cases: dict[str, list[Case]] = {name: [] for name, _ in draws}
    for index in range(count):
        if index % len(draws) == 0:
            order = rng.permutation(len(draws))
        name, draw = draws[order[index % len(draws)]]
        # The larger of two draws, since small calls all measure the same overhead.
        cases[name].append(draw(rng, max(log_uniform(rng, 10, most_cells) for _ in range(2))))
    return [Family(name, partial(_given, drawn)) for name, drawn in cases.items() if drawn]


def random_problem(
    operation: str, rng: np.random.Generator, cells: int, most_taps: int = _MOST_TAPS
) -> Problem:
    """A problem whose larger side, the input or its windows, has about `cells` cells."""
    rank = pick(rng, (1, 2, 2, 2, 3))
    kernel = pick(rng, _KERNELS[rank])
    stride = pick(rng, (1, 1, 2, 2, 3, 4, kernel, kernel))
    dilation = pick(rng, (1, 1, 1, 1, 1, 2))
    span = dilation * (kernel - 1) + 1
    padding = pick(rng, (0, (span - 1) // 2))
    has_columns = operation in ("im2col", "col2im", "median_pool")
    overlap = max(1, kernel / stride) ** rank
    cells = min(cells, int((cells if has_columns else most_taps) / overlap))
    planes = max(1, cells // span**rank)
    channels = pick(rng, [n for n in (1, 3, *[log_uniform(rng, 4, 512)] * 2) if n <= planes])
    batch = min(pick(rng, (1, 1, 2, 8, 32)), planes // channels)
    aspects = rng.uniform(0.7, 1.4, rank)
    side = (cells / (batch * channels * prod(aspects))) ** (1 / rank)
    shape = (batch, channels, *(max(span, round(side * aspect)) for aspect in aspects))
    if operation.startswith("adaptive"):
        output = pick(rng, (1, log_uniform(rng, 1, min(shape[2:]))))
        return problem(operation, shape, output, **_options(operation, rng, padding=0))
    options = _options(operation, rng, padding)
    return problem(operation, shape, kernel, stride, padding, dilation, **options)


def _options(operation: str, rng: np.random.Generator, padding: int) -> dict[str, Any]:
    is_gradient = operation.endswith("backward")
    options: dict[str, Any] = {
        "data": pick(rng, _FLOATS if is_gradient else (*_FLOATS, "uint8")),
        "channels_last": pick(rng, (False, True)),
    }
    is_occasional = rng.random() < 0.2
    if operation in ("im2col", "col2im"):
        options["layout"] = pick(rng, _LAYOUTS)
    if operation == "col2im" and is_occasional:
        options["reduce"] = pick(rng, ("mean", "max"))
    elif operation in ("max_pool", "adaptive_max_pool") and is_occasional:
        options["return_indices"] = True
    # No peer leaves the padding out of a median.
    elif padding and (operation == "median_pool" or rng.random() < 0.2):
        if operation in ("im2col", "col2im") or operation.endswith("_pool"):
            options["pad_mode"] = pick(rng, _PAD_MODES)
    return options


def _draw(operation: str, rng: np.random.Generator, cells: int) -> Case:
    drawn = random_problem(operation, rng, cells)
    others = [name for name, way in INTERFACES.items() if name != "NumPy" and way.takes(drawn)]
    return case(drawn, pick(rng, others) if rng.random() < 0.35 else "NumPy")


def _given(cases: list[Case], rng: np.random.Generator) -> list[Case]:
    return cases
