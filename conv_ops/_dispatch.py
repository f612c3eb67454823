"""The one way from a public function to a kernel."""

from typing import Any

from numpy import ndarray

from ._arrays import kind_of
from ._arrays.resident import HOST_KIND
from ._execute import chained_kernel, needs_only_kernels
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
    if not all(type(array) is ndarray for array in arrays):
        return
    steps, shapes = cached_plan(planner, tuple(map(HOST_KIND.spec, arrays)), options)
    name, inputs = registry.resolve(backend), steps[0].inputs
    if needs_only_kernels(steps, arrays, HOST, name):
        kernel = chained_kernel(steps, HOST, name)
        record(planner, arrays, options, backend, kernel, inputs, steps[-1].outputs, shapes)
