"""One call of a public function, held as a recipe whose repr rebuilds it."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from ._values import draw, dtype_named


@dataclass(frozen=True)
class Sample:
    """An array: the listed `values`, repeated to fill `shape`, or seeded ones of a named kind.

    The kinds are "plain", "ties", "positive", "negative", "nan", "special" (NaN, infinities and
    signed zeros), "huge", "tiny" and "bits". For integers, the last five span the whole dtype.
    """

    shape: tuple[int, ...]
    dtype: str
    values: str | list[Any] = "plain"
    seed: int = 0

    def __repr__(self) -> str:
        seed = f", seed={self.seed}" if isinstance(self.values, str) else ""
        return f"Sample({self.shape}, {self.dtype!r}, {_source(self.values)}{seed})"

    def array(self) -> np.ndarray:
        """Return the array."""
        dtype = dtype_named(self.dtype)
        if isinstance(self.values, str):
            return draw(np.random.default_rng(self.seed), self.shape, dtype, self.values)
        return np.resize(np.array(self.values, dtype), self.shape)


@dataclass(frozen=True)
class Indices:
    """The indices that `forward` returns, with every `skip`-th set to -1 and one to `planted`."""

    forward: "Case"
    skip: int | None = None
    planted: int | None = None

    def array(self) -> np.ndarray:
        """Return the array."""
        indices = self.forward.run("reference")[1]
        if self.skip:
            indices.flat[:: self.skip] = -1
        if self.planted is not None:
            indices.flat[-1] = self.planted
        return indices


class Case:
    """The call `conv_ops.<function>(*arguments, **options)`.

    Its result must match `reference`, or `answer` if that is given: a `Sample`, a tuple of them,
    or the exception that the call raises. Its repr is Python that rebuilds it.
    """

    def __init__(self, function: str, *arguments: Any, answer: Any = None, **options: Any) -> None:
        self.function, self.arguments, self.options = function, arguments, options
        self.answer = answer

    def __repr__(self) -> str:
        named = self.options if self.answer is None else {**self.options, "answer": self.answer}
        keywords = [f"{name}={_source(value)}" for name, value in named.items()]
        return f"Case({', '.join([*map(_source, (self.function, *self.arguments)), *keywords])})"

    @property
    def dtype(self) -> str:
        """The name of the first argument's dtype."""
        return self.arguments[0].dtype

    def inputs(self) -> tuple[list[Any], dict[str, Any]]:
        """Return the call's positional arguments and keywords, with fresh NumPy arrays."""
        options = {name: _built(value) for name, value in self.options.items()}
        if "dtype" in options:
            options["dtype"] = dtype_named(options["dtype"])
        return [_built(argument) for argument in self.arguments], options

    def call(self, *arguments: Any, **options: Any) -> Any:
        """Call this case's function with other arguments."""
        return getattr(import_module("conv_ops"), self.function)(*arguments, **options)

    def run(self, backend: str | None = None) -> Any:
        """Make the call on `backend`, and return its result."""
        arguments, options = self.inputs()
        return self.call(*arguments, **options, backend=backend)


def as_tuple(result: Any) -> tuple[Any, ...]:
    """Return a call's result, or its several results, as a tuple."""
    return result if isinstance(result, tuple) else (result,)


def _built(value: Any) -> Any:
    return value.array() if isinstance(value, (Sample, Indices)) else value


def _source(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_source, value))}]"
    if isinstance(value, float) and not np.isfinite(value):
        return f"float('{value}')"
    return value.__name__ if isinstance(value, type) else repr(value)
