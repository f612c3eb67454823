"""A problem's random inputs, and its call through conv_ops's public functions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import conv_ops as co

from .problem import Ints, Problem, as_written

_LABELS = 8
_INDEXED_BY = {
    "max_pool_backward": "max_pool",
    "adaptive_max_pool_backward": "adaptive_max_pool",
    "max_unpool": "max_pool",
}


def random_array(shape: Ints, dtype: str = "float32", seed: int = 0) -> np.ndarray:
    """Floats between -1 and 1, or integers over their whole range."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = rng.random(shape, np.float64 if dtype == "float64" else np.float32)
    values *= 2
    values -= 1
    return values.astype(dtype, copy=False)


def inputs(problem: Problem, draw: Callable[..., Any] = random_array) -> tuple[Any, ...]:
    """The array arguments of the call. `draw` may make them on a device."""
    image = partial(draw, problem.image_shape, problem.dtype)
    grad = partial(draw, problem.pooled_shape, problem.dtype, seed=1)
    match problem.operation:
        case "col2im":
            return (draw(problem.columns_shape, problem.dtype),)
        case "mode_pool":
            return ((draw(problem.image_shape, "uint8") % _LABELS).astype(problem.dtype),)
        case "avg_pool_backward" | "adaptive_avg_pool_backward":
            return (grad(),)
        case "lp_pool_backward":
            return grad(), image()
        case "max_pool_and_backward":
            return image(), grad()
        case name if name in _INDEXED_BY:
            forward = replace(
                problem, operation=_INDEXED_BY[name], options={"return_indices": True}
            )
            values, indices = bound(forward, [image()])()
            return values if name == "max_unpool" else grad(), indices
    return (image(),)


def bound(problem: Problem, arrays: Sequence[Any]) -> Callable[[], Any]:
    """The call as a user would write it, with only the keywords that it needs."""
    name, keywords = problem.operation, _keywords(problem)
    kernel = as_written(problem.kernel) if problem.rank > 1 else problem.kernel
    if name == "max_pool_and_backward":
        x, grad = arrays

        def both() -> Any:
            pooled, indices = co.max_pool(x, kernel, return_indices=True, **keywords)
            return pooled, co.max_pool_backward(grad, indices, problem.size, kernel, **keywords)

        return both
    sizes: tuple[Any, ...] = (kernel,)
    if name in ("max_pool_backward", "avg_pool_backward"):
        sizes = (problem.size, kernel)
    elif name in ("col2im", "max_unpool") or (problem.is_adaptive and name.endswith("backward")):
        sizes = (problem.size,)
    return partial(getattr(co, name), *arrays, *sizes, **keywords)


def _keywords(problem: Problem) -> dict[str, Any]:
    keywords = dict(problem.options)
    # conv_ops wants to be told the channel position of anything that ends like a photograph.
    if problem.channels_last or {problem.size[-1], problem.windows[-1]} & {3, 4}:
        keywords["channels_last"] = problem.channels_last
    if problem.is_adaptive or problem.operation == "max_unpool":
        return keywords
    ones = (1,) * problem.rank
    stride = problem.kernel if "pool" in problem.operation else ones
    for name, default in {"stride": stride, "padding": (0,) * len(ones), "dilation": ones}.items():
        if getattr(problem, name) != default:
            keywords[name] = as_written(getattr(problem, name))
    return keywords
