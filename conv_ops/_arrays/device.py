"""The arrays of device plugins."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from .._execute import allocate, chained_kernel, needs_only_kernels
from .._planning.cache import cached_plan
from .._planning.frame import Plan, Planner
from .._plugins import registry
from .._plugins.backend import BackendError
from .._plugins.memory import HOST, Memory
from .._replay import fingerprint
from .resident import ResidentKind

# DLPack's device types for CUDA memory and CUDA managed memory.
_DLPACK_CUDA = (2, 13)
_MOST_CALLS = 1024

_Repeat = Callable[[Sequence[Any]], Any]


class _DeviceKind(ResidentKind):
    """Runs a whole call on the device of its arrays, since uploads and reshapes do work too."""

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self._own_type: Any = None
        self._recent: dict[object, _Repeat] = {}

    def call(
        self,
        planner: Planner,
        arrays: Sequence[Any],
        options: tuple[Any, ...],
        out: Any,
        backend: str | None,
    ) -> Any:
        name = registry.resolve(backend)
        key = self._key_of(planner, arrays, options, name) if out is None else None
        if (repeat := self._recent.get(key)) is not None:
            return repeat(arrays)
        with self._scope(arrays):
            result = super().call(planner, arrays, options, out, backend)
        if key is not None:
            plan = cached_plan(planner, tuple(map(self.spec, arrays)), options)
            if needs_only_kernels(plan.steps, arrays, self.memory, name):
                if len(self._recent) >= _MOST_CALLS:
                    self._recent.clear()
                self._recent[key] = _repeater(plan, arrays, self.memory, name)
        return result

    def compose(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._scope(arguments[0]):
            return super().compose(function, *arguments)

    def _scope(self, arrays: Sequence[Any]) -> AbstractContextManager[object]:
        views = (view for view in map(self.memory.view, arrays) if view is not None)
        if (first := next(views, None)) is arrays[0]:
            self._own_type = type(first)
        return self.memory.scope(first)

    def _key_of(
        self, planner: Planner, arrays: Sequence[Any], options: tuple[Any, ...], backend: str | None
    ) -> object:
        """Identify a call on dense arrays of the memory's own type, or return None."""
        key: tuple[object, ...] = (planner, exact := fingerprint(options), backend)
        for array in arrays:
            if type(array) is not self._own_type or not self.memory.is_dense(array):
                return None
            key += (array.shape, array.dtype)
        return None if exact is None else key


_device_kind = cache(_DeviceKind)


def _repeater(plan: Plan, arrays: Sequence[Any], memory: Memory, backend: str | None) -> _Repeat:
    """Return a function that runs `plan` on arrays like these, with no more checks or choices."""
    kernel, last = chained_kernel(plan.steps, memory, backend), plan.steps[-1]
    taken, made = [o.shape for o in plan.steps[0].inputs], last.outputs
    reshapes_inputs = taken != [array.shape for array in arrays]
    reshapes_results = list(plan.shapes) != [operand.shape for operand in made]

    def repeat(arrays: Sequence[Any]) -> Any:
        with memory.scope(arrays[0]):
            results = [allocate(last, operand, memory) for operand in made]
            kernel(*(_reshaped(arrays, taken) if reshapes_inputs else arrays), *results)
            if reshapes_results:
                results = _reshaped(results, plan.shapes)
        return results[0] if len(results) == 1 else tuple(results)

    return repeat


def _reshaped(arrays: Sequence[Any], shapes: Sequence[tuple[int, ...]]) -> list[Any]:
    return [array.reshape(shape) for array, shape in zip(arrays, shapes, strict=True)]


def device_kind(array: Any) -> ResidentKind | None:
    """Return the kind of a device array, or None for host data."""
    for backend in registry.installed().values():
        if backend.memory.device != HOST.device and backend.memory.view(array) is not None:
            return _device_kind(backend.memory)
    dlpack_device = getattr(array, "__dlpack_device__", lambda: (None,))()[0]
    if dlpack_device in _DLPACK_CUDA or hasattr(array, "__cuda_array_interface__"):
        cuda = registry.installed().get("cuda")
        reason = registry.why_unavailable(cuda) if cuda else "the plugin is not installed"
        raise BackendError(
            f"this {type(array).__name__} is on a CUDA device, but no backend can use it "
            f'({reason}); from a clone of conv_ops, run: pip install "./conv_ops_cuda[cuda13]" '
            "(or cuda12)"
        )
    return None
