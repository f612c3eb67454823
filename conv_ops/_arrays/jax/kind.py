"""Public calls on JAX arrays."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ... import _dtypes as dtypes
from ..._planning.frame import Spec
from ..._request import Request
from ..kind import ArrayKind
from ..resident import as_host_array
from .primitive import framework


class JaxKind(ArrayKind):
    """Arrays on the CPU or a CUDA device, and tracers."""

    name = "JAX arrays"

    def adopt(self, array: Any) -> Any:
        if not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(array)):
            array = as_host_array(array)
            array = array.astype(dtypes.native(array.dtype), copy=False)
        return array if isinstance(array, jax.Array) else jnp.asarray(array)

    def spec(self, array: Any) -> Spec:
        return Spec(array.shape, np.dtype(array.dtype))

    def run(self, request: Request, arrays: Sequence[Any], backend: str | None) -> Sequence[Any]:
        return framework(backend).run(request, *arrays)


JAX_KIND = JaxKind()
