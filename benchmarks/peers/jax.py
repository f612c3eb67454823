"""JAX: `lax`'s window operations under `jit`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..case import Contender
from ..problem import Problem
from . import is_direct_too_slow
from .numpy import divisors, neutral, pad_widths

_COMBINE = {"max_pool": lax.max, "min_pool": lax.min, "sum_pool": lax.add, "avg_pool": lax.add}


def offers(problem: Problem, arrays: Sequence[np.ndarray]) -> Iterator[Contender]:
    if not is_direct_too_slow(problem) and (function := _function(problem)):
        yield compiled("lax", function, arrays)


def compiled(name: str, function: Callable[..., Any], arrays: Sequence[np.ndarray]) -> Contender:
    """A contender that runs `function` under `jit`, on arrays that JAX already holds."""
    jitted, held = jax.jit(function), [jnp.asarray(array) for array in arrays]
    return Contender(name, lambda: jax.block_until_ready(jitted(*held)))  # type: ignore[no-untyped-call]


def _function(problem: Problem) -> Callable[[Any], Any] | None:
    is_float = np.dtype(problem.dtype).kind == "f"
    if problem.options.keys() - {"layout", "divisor"}:
        return None
    if problem.operation == "im2col":
        return lambda x: _patches(problem, x)
    if problem.operation == "col2im" and is_float:
        image = np.empty(problem.image_shape, problem.dtype)
        adjoint = jax.linear_transpose(lambda x: _patches(problem, x), image)
        return lambda columns: adjoint(columns)[0]
    combine = _COMBINE.get(problem.operation)
    if combine is None or (combine is lax.add and not is_float):
        return None
    every_axis = replace(problem, batch=1, channels=1).shape_with
    kernel, stride, dilation = map(every_axis, (problem.kernel, problem.stride, problem.dilation))
    start, padding = np.array(neutral(problem), problem.dtype), pad_widths(problem)

    def pool(x: Any) -> Any:
        y = lax.reduce_window(x, start, combine, kernel, stride, padding, None, dilation)
        return y / divisors(problem).astype(y.dtype) if problem.operation == "avg_pool" else y

    return pool


def _patches(problem: Problem, x: Any) -> Any:
    spatial = "DHW"[-problem.rank :]
    order = f"N{spatial}C" if problem.channels_last else f"NC{spatial}"
    patches = lax.conv_general_dilated_patches(
        x,
        problem.kernel,
        problem.stride,
        [(amount, amount) for amount in problem.padding],
        rhs_dilation=problem.dilation,
        dimension_numbers=(order, f"OI{spatial}", order),
    )
    layout = "nock" if problem.channels_last else "ncko"
    patches = patches.reshape(replace(problem, options={"layout": layout}).columns_shape)
    return patches.transpose(problem.permutation(layout, problem.layout))
