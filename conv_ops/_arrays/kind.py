"""What the core needs to know about one library's arrays."""

from collections.abc import Callable, Sequence
from typing import Any

from .._planning.cache import cached_plan
from .._planning.frame import Plan, Planner, Spec
from .._plugins import registry
from .._request import Request


class ArrayKind:
    """One library's arrays. A subclass defines `adopt`, `spec` and `run`."""

    #: For error messages.
    name: str

    def adopt(self, array: Any) -> Any:
        """Return an argument, which may be a list or a NumPy array, as an array of this kind."""
        raise NotImplementedError

    def spec(self, array: Any) -> Spec:
        """Return the shape and NumPy dtype of an adopted array."""
        raise NotImplementedError

    def reshape(self, array: Any, shape: tuple[int, ...]) -> Any:
        """Merge or split batch axes, and add or drop axes of length one."""
        return array if array.shape == shape else array.reshape(shape)

    def run(self, request: Request, arrays: Sequence[Any], backend: str | None) -> Sequence[Any]:
        """Return the outputs of `request`. `arrays` have its shapes, but maybe not its dtypes."""
        raise NotImplementedError

    def call(
        self,
        planner: Planner,
        arrays: Sequence[Any],
        options: tuple[Any, ...],
        out: Any,
        backend: str | None,
    ) -> Any:
        """Do a whole public call, and return its array or its tuple of arrays."""
        arrays, backend = [self.adopt(array) for array in arrays], registry.resolve(backend)
        plan = cached_plan(planner, tuple(map(self.spec, arrays)), options)
        if out is not None:
            self.run_into(plan, arrays, out, backend)
            return out
        results = self.run_plan(plan, arrays, backend)
        return results[0] if len(results) == 1 else results

    def compose(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(self, arrays, options, out, backend)`, which makes several calls."""
        return function(self, *arguments)

    def run_plan(self, plan: Plan, arrays: Sequence[Any], backend: str | None) -> tuple[Any, ...]:
        """Return the results of `plan`, in the caller's shapes."""
        for request in plan.steps:
            arrays = self.run(request, self.as_inputs(request, arrays), backend)
        return tuple(map(self.reshape, arrays, plan.shapes))

    def run_into(self, plan: Plan, arrays: Sequence[Any], out: Any, backend: str | None) -> None:
        """Validate the caller's `out`, and overwrite it with the results of `plan`."""
        self.check_out(plan, arrays, out)

    def check_out(self, plan: Plan, arrays: Sequence[Any], out: Any) -> None:
        """Refuse an `out` that cannot take the results of `plan`. Nothing is written."""
        raise TypeError(f"out= cannot be used with {self.name}; use the returned array instead")

    def as_inputs(self, request: Request, arrays: Sequence[Any]) -> list[Any]:
        """Return `arrays` in the shapes of `request.inputs`."""
        pairs = zip(arrays, request.inputs, strict=True)
        return [self.reshape(array, operand.shape) for array, operand in pairs]


def output_arrays(plan: Plan, out: Any) -> list[tuple[str, Any]]:
    """Return a label and the caller's array for each result of `plan`."""
    if len(plan.shapes) == 1:
        return [("out", out)]
    if not isinstance(out, tuple) or len(out) != len(plan.shapes):
        raise TypeError(
            f"out is a {type(out).__name__}, but this call has {len(plan.shapes)} results; "
            "pass a tuple with one array for each"
        )
    return [(f"out[{number}]", array) for number, array in enumerate(out)]
