"""The one way from a public function to a kernel."""

from typing import Any

from numpy import ndarray

from ._arrays import kind_of
from ._arrays.resident import HOST_KIND
from ._execute import chained_kernel
from ._planning.cache import cached_plan
from ._planning.frame import Planner
from ._plugins import registry
from ._plugins.memory import HOST
from ._replay import record, replay


def call(
    planner: Planner, arrays: tuple[Any, ...], options: tuple[Any, ...], out: Any, backend: Any
) -> Any:
    """Plan a call with `planner(*specs of arrays, *options)`, and run it."""
    if out is not None or type(arrays[0]) is not ndarray:
        return kind_of(arrays).call(planner, arrays, options, out, backend)
    result = replay(planner, arrays, options, backend)
    if result is None:
        result = kind_of(arrays).call(planner, arrays, options, None, backend)
        _remember(planner, arrays, options, backend)
    return result


def _remember(
    planner: Planner, arrays: tuple[Any, ...], options: tuple[Any, ...], backend: str | None
) -> None:
    """Record a call that needs nothing but host kernels."""
    if not all(type(array) is ndarray and HOST.is_dense(array) for array in arrays):
        return
    steps, shapes = cached_plan(planner, tuple(map(HOST_KIND.spec, arrays)), options)
    name, inputs = registry.resolve(backend), steps[0].inputs
    if name and registry.named(name).memory is not HOST:
        return
    if all(step.outputs[0].nbytes for step in steps) and all(
        array.dtype == want.dtype for array, want in zip(arrays, inputs, strict=True)
    ):
        kernel = chained_kernel(steps, HOST, name)
        record(planner, arrays, options, backend, kernel, inputs, steps[-1].outputs, shapes)
