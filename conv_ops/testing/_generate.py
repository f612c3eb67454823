"""Seeded cases for every function and option."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import cycle, islice, permutations
from random import Random
from typing import Any

import numpy as np

from .. import _dtypes as dtypes
from .._arguments import PAD_MODES
from ._case import Case, Indices, Sample
from ._geometry import Scene, draw_scene
from ._values import DTYPES, dtype_named

_LAYOUTS = tuple("".join(order) for order in permutations("ncko"))
_FINITE = ("plain", "plain", "ties", "positive", "negative")
_SMALL = ("plain", "ties")
_ANY = (*_FINITE, "ties", "nan", "special", "special", "huge")
_NEED_ORDER = ("max_pool", "min_pool", "median_pool", "mode_pool", "adaptive_max_pool")


class _Draw:
    """The choices that make up one case."""

    def __init__(self, rng: Random, function: str, dtype: str, scene: Scene) -> None:
        self.rng, self.function, self.dtype, self.scene = rng, function, dtype, scene
        self.options = dict(scene.keywords)
        self.kind = dtype_named(dtype).kind
        self.inexact = not dtypes.is_integer(dtype_named(dtype))
        self.window, self.adaptive = scene.window, function.startswith("adaptive")

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def maybe(self, share: float, name: str, *values: Any) -> Any:
        """Sometimes set the keyword `name` to one of `values`, and return what it is set to."""
        if self.chance(share):
            self.options[name] = self.rng.choice(values)
        return self.options.get(name)

    def sample(self, shape: tuple[int, ...], fills: tuple[str, ...] = _ANY, dtype: str = "") -> Any:
        return Sample(shape, dtype or self.dtype, self.rng.choice(fills), self.rng.randrange(1000))

    def case(self, *arguments: Any) -> Case:
        return Case(self.function, *arguments, **self.options)

    def pad_mode(self, share: float) -> Any:
        has_cells = all(axis.low < axis.high for axis in self.window.axes)
        return self.maybe(share, "pad_mode", *(PAD_MODES if has_cells else PAD_MODES[:1]))

    def pad_value(self) -> None:
        values = (1.5, -3, -math.inf, math.nan) if self.inexact else (1, 100)
        self.maybe(0.5, "pad_value", *((True,) if self.kind == "b" else values))

    def divisor(self) -> None:
        self.maybe(0.7, "divisor", "valid", "padded", "padded", "kernel", "kernel", 1, 6, -3)

    def exponent(self) -> None:
        self.maybe(0.7, "p", 1, 1, 2, 3, 0.5, 1.5, 7.25, math.inf)

    def result_dtype(self) -> None:
        wanted = ("complex64", "complex128") if self.kind == "c" else ("float32", "float64")
        if not self.inexact:
            self.maybe(0.45, "dtype", *wanted, *[self.dtype] * 4, "int32", "int64")
        else:
            self.maybe(0.15, "dtype", *wanted, *(("float16", "int32") * (self.kind != "c")))


def _im2col(draw: _Draw) -> Case:
    draw.maybe(0.6, "layout", *_LAYOUTS)
    if draw.pad_mode(0.4) in (None, "constant"):
        draw.pad_value()
    return draw.case(draw.sample(draw.scene.image, ("bits",)), draw.window.kernel)


def _col2im(draw: _Draw) -> Case:
    layout = draw.maybe(0.6, "layout", *_LAYOUTS)
    draw.pad_mode(0.35)
    reduce = draw.maybe(0.5, "reduce", "mean", "mean", "mean" if draw.kind == "c" else "max")
    if reduce == "mean":
        draw.maybe(0.5, "weights", draw.sample(draw.window.kernel, ("positive",), "float32"))
    return draw.case(draw.sample(draw.scene.columns(layout)), draw.window.size)


def _pool(draw: _Draw) -> Case:
    name = draw.function.removeprefix("adaptive_").removesuffix("_pool")
    fills: tuple[str, ...] = (*_ANY, "huge", "tiny") if name == "lp" else _ANY
    if name in ("max", "min"):
        draw.maybe(0.45, "return_indices", True)
    if name in ("avg", "sum"):
        draw.result_dtype()
        fills = _FINITE if draw.inexact and "dtype" in draw.options else fills
    if draw.adaptive:
        return draw.case(draw.sample(draw.scene.image, fills), draw.window.windows)
    if name == "avg":
        draw.divisor()
    if name == "lp":
        draw.exponent()
    if name != "mode" and draw.maybe(0.25 if draw.inexact else 0.05, "nan_policy", "omit"):
        fills = ("nan", "nan", "special") if fills is not _FINITE else fills
    integer_mean = name == "avg" and dtypes.is_integer(dtype_named(draw.options.get("dtype", "f")))
    must_pad = (integer_mean or name in ("median", "mode")) and any(
        axis.has_empty_window() for axis in draw.window.axes
    )
    if "return_indices" not in draw.options and draw.pad_mode(must_pad or 0.15) == "constant":
        draw.pad_value()
    return draw.case(draw.sample(draw.scene.image, fills), draw.window.kernel)


def _indices(draw: _Draw) -> Indices:
    forward = Case(
        "adaptive_max_pool" if draw.adaptive else "max_pool",
        draw.sample(draw.scene.image, ("plain", "ties"), "float32"),
        draw.window.windows if draw.adaptive else draw.window.kernel,
        return_indices=True,
        **draw.scene.keywords,
    )
    planted = None
    if math.prod(draw.scene.pooled) and draw.chance(0.15):
        cells = math.prod(draw.window.size)
        outside = [-2, cells, cells + 5, 2**32, 2**32 - 1, -(2**32), 2**62]
        if draw.function != "max_unpool" and any(a.data_taps()[0][-1] for a in draw.window.axes):
            outside += [0] * 7  # In the plane, but before the last window.
        planted, draw.options["answer"] = draw.rng.choice(outside), IndexError
    return Indices(forward, draw.rng.choice((None, None, 3)), planted)


def _backward(draw: _Draw) -> Case:
    arrays = [draw.sample(draw.scene.pooled)]
    if "max" in draw.function:
        arrays.append(_indices(draw))
    elif not draw.adaptive:
        draw.divisor()
    return draw.case(*arrays, draw.window.size, *([] if draw.adaptive else [draw.window.kernel]))


def _lp_backward(draw: _Draw) -> Case:
    draw.exponent()
    grad_dtype = dtypes.real_part(dtype_named(draw.dtype)).name
    grad = draw.sample(draw.scene.pooled, ("plain", "ties"), grad_dtype)
    x = draw.sample(draw.scene.image, (*_FINITE, "huge", "tiny") if draw.inexact else _FINITE)
    return draw.case(grad, x, draw.window.kernel)


def _unpool(draw: _Draw) -> Case:
    draw.options = {"channels_last": draw.options["channels_last"]}
    return draw.case(draw.sample(draw.scene.pooled), _indices(draw), draw.window.size)


def _convolution(draw: _Draw) -> Case:
    scene, rng = draw.scene, draw.rng
    channels = math.prod(scene.channel)
    groups = draw.maybe(0.5, "groups", *(n for n in range(1, channels + 1) if channels % n == 0))
    depth = channels // (groups or 1)
    filters = (groups or 1) * rng.choice((1, 2) if groups else (1, 3, 8, 17))
    kernel, last = draw.window.kernel, scene.keywords["channels_last"]
    x = draw.sample(scene._replace(channel=(channels,)).image, _SMALL)
    y = draw.sample(scene._replace(channel=(filters,)).pooled, _SMALL)
    weight = draw.sample((*kernel, depth, filters) if last else (filters, depth, *kernel), _SMALL)
    draw.pad_mode(0.3)
    if draw.function == "conv_backward":
        return draw.case(y, x, weight)
    if draw.function == "conv_transpose":
        draw.options["spatial_shape"] = draw.window.size
        x, filters = y, channels
    return draw.case(x, weight, *([draw.sample((filters,), _SMALL)] if draw.chance(0.5) else []))


_BUILDERS: dict[str, Callable[[_Draw], Case]] = {
    "im2col": _im2col,
    "col2im": _col2im,
    **dict.fromkeys((*_NEED_ORDER, "avg_pool", "sum_pool", "lp_pool", "adaptive_avg_pool"), _pool),
    "max_pool_backward": _backward,
    "avg_pool_backward": _backward,
    "lp_pool_backward": _lp_backward,
    "adaptive_max_pool_backward": _backward,
    "adaptive_avg_pool_backward": _backward,
    "max_unpool": _unpool,
    **dict.fromkeys(("conv", "conv_transpose", "conv_backward"), _convolution),
}

#: The functions that have cases only if named, since the core builds them from im2col and col2im
#: for a backend with no kernels for them.
CONVOLUTIONS: tuple[str, ...] = tuple(name for name in _BUILDERS if name.startswith("conv"))
#: The functions that cases call by default.
FUNCTIONS: tuple[str, ...] = tuple(name for name in _BUILDERS if name not in CONVOLUTIONS)


def selection(
    functions: Iterable[str] | None, dtypes: Iterable[Any] | None
) -> dict[str, list[str]]:
    """Return each chosen function with the chosen dtypes that it takes."""
    names = dtypes and [d if isinstance(d, str) else np.dtype(d).name for d in dtypes]
    chosen = _subset("dtypes", [dtypes] if isinstance(dtypes, str) else names, DTYPES)
    takes = {
        function: [name for name in chosen if "complex" not in name or function not in _NEED_ORDER]
        for function in _subset(
            "functions", FUNCTIONS if functions is None else functions, _BUILDERS
        )
    }
    return {function: names for function, names in takes.items() if names}


def _subset(label: str, wanted: Iterable[str] | None, known: Collection[str]) -> list[str]:
    names = [wanted] if isinstance(wanted, str) else list(known if wanted is None else wanted)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(
            f"{label} holds {unknown}, which have no cases; pass some of {list(known)}"
        )
    return names


def cases(
    seed: int = 0,
    count: int = 500,
    *,
    functions: Iterable[str] | None = None,
    dtypes: Iterable[Any] | None = None,
    max_rank: int = 6,
) -> Iterator[Case]:
    """Yield `count` random cases, taking `functions` in turn. The same seed gives the same cases.

    `functions` and `dtypes` default to all of `FUNCTIONS` and `DTYPES`. `functions` may name
    `CONVOLUTIONS` too.
    """
    if max_rank < 1:
        raise ValueError(f"max_rank={max_rank} leaves no spatial axis; pass 1 or more")
    chosen = islice(cycle(selection(functions, dtypes).items()), count)
    return map(partial(_case, Random(seed), max_rank), chosen)


def _case(rng: Random, max_rank: int, choice: tuple[str, list[str]]) -> Case:
    function, names = choice
    weights = [{"float32": 8, "float64": 2, "uint8": 2}.get(name, 1) for name in names]
    scene = draw_scene(rng, max_rank, function.startswith("adaptive"))
    return _BUILDERS[function](_Draw(rng, function, rng.choices(names, weights)[0], scene))
