"""Arrays whose values are in one device's memory now: NumPy's, and those of device plugins."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from .. import _dtypes as dtypes
from .._execute import execute
from .._planning.frame import Plan, Spec
from .._plugins.memory import HOST, Memory
from .._request import Request
from .kind import ArrayKind, output_arrays


class ResidentKind(ArrayKind):
    """The arrays of one `Memory`."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.name = memory, f"{memory.device} arrays"

    def adopt(self, array: Any) -> Any:
        if self.memory is HOST:
            return as_host_array(array)
        if (view := self.memory.view(array)) is not None:
            return view
        host = as_host_array(array)
        return self.memory.upload(HOST.dense(host, dtypes.native(host.dtype)))

    def spec(self, array: Any) -> Spec:
        return Spec(array.shape, dtypes.native(array.dtype))

    def run(self, request: Request, arrays: Sequence[Any], backend: str | None) -> Sequence[Any]:
        return execute(request, arrays, self.memory, backend)

    def run_into(self, plan: Plan, arrays: Sequence[Any], out: Any, backend: str | None) -> None:
        memory, (*earlier, last) = self.memory, plan.steps
        targets = self.checked_outputs(plan, arrays, out)
        if not all(map(memory.is_dense, targets)):
            # Reshaping these could copy them, and the result would be lost.
            results = self.run_plan(plan, arrays, backend)
            with memory.scope(targets[0]):
                for target, result in zip(targets, results, strict=True):
                    memory.copy(target, result)
            return
        for request in earlier:
            arrays = self.run(request, self.as_inputs(request, arrays), backend)
        views = [self.reshape(t, o.shape) for t, o in zip(targets, last.outputs, strict=True)]
        execute(last, self.as_inputs(last, arrays), memory, backend, views)

    def check_out(self, plan: Plan, arrays: Sequence[Any], out: Any) -> None:
        self.checked_outputs(plan, arrays, out)

    def checked_outputs(self, plan: Plan, arrays: Sequence[Any], out: Any) -> list[Any]:
        """Return views of the caller's `out`, if each can take its result."""
        targets: list[Any] = []
        wanted = zip(output_arrays(plan, out), plan.shapes, plan.steps[-1].outputs, strict=True)
        for (name, array), shape, operand in wanted:
            target = self.memory.view(array)
            if target is None or hasattr(array, "mask"):
                raise TypeError(
                    f"{name} is a {type(array).__name__}; "
                    f"pass an array like the input, on device {self.memory.device!r}"
                )
            if self.spec(target) != (shape, operand.dtype):
                raise ValueError(
                    f"{name} has shape {target.shape} and dtype {target.dtype}; "
                    f"pass an array of shape {shape} and dtype {operand.dtype}"
                )
            if not self.memory.is_writable(target):
                raise ValueError(
                    f"{name} is read-only, or its cells overlap; pass a writable array"
                )
            if any(self.memory.overlaps(target, other) for other in (*arrays, *targets)):
                raise ValueError(f"{name} overlaps another argument; pass a separate array")
            targets.append(target)
        return targets


resident_kind = cache(ResidentKind)
HOST_KIND = resident_kind(HOST)


def as_host_array(array: Any) -> np.ndarray:
    """Return a list, a buffer or any host array as a NumPy array, without losing a mask."""
    if _holds_masked_array(array):
        raise TypeError(
            "a mask would be lost here; join masked arrays with numpy.ma.stack, "
            "or fill the masked cells with .filled(value)"
        )
    if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
        return np.from_dlpack(array)
    return np.asarray(array)


def _holds_masked_array(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        nested = set(map(type, value)) - {int, float, bool}
        return bool(nested) and any(map(_holds_masked_array, value))
    return isinstance(value, np.ndarray) and hasattr(value, "mask")
