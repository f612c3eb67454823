"""What the rules need from a framework."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._request import Request


class Framework:
    """Differentiable operations on one framework's arrays, for one backend."""

    #: Has NumPy's `abs`, `broadcast_to`, `isnan`, `moveaxis`, `ones_like`, `sign` and `where`.
    xp: Any

    def run(self, request: Request, *arrays: Any) -> Sequence[Any]:
        """Return the outputs of `request`. `arrays` have its shapes, but maybe not its dtypes."""
        raise NotImplementedError

    def run_adjoint(self, request: Request, array: Any, fixed: Any) -> Any:
        """Return `linear.adjoint` of a pool's gradient, which `fixed` makes linear."""
        raise NotImplementedError

    def run_each(self, request: Request, arrays: Sequence[Any], mapped: Sequence[bool]) -> Any:
        """Stack the output of `request` for each entry along axis 0 of the `mapped` arrays."""
        raise NotImplementedError

    def astype(self, array: Any, dtype: np.dtype) -> Any:
        """Convert `array`; a real `dtype` takes the real part."""
        raise NotImplementedError

    def ones(self, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        """Return an array of ones."""
        raise NotImplementedError

    def arange(self, size: int) -> Any:
        """Return the indices below `size`."""
        raise NotImplementedError

    def take(self, array: Any, indices: Any, axis: int) -> Any:
        """As `numpy.take_along_axis`, for indices that are in range."""
        raise NotImplementedError
