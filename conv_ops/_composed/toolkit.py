"""What a composed operation works with."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._plugins.backend import Kernel
from .._plugins.memory import Memory
from .._request import Request


class Toolkit(NamedTuple):
    """A memory, its NumPy-like namespace, and the kernels that the call may use."""

    memory: Memory
    xp: Any
    kernel_for: Callable[[Request], Kernel]

    def run(self, request: Request, *arrays: Any) -> Any:
        """Run a request that has one output, and return that."""
        pairs = zip(arrays, request.inputs, strict=True)
        inputs = [self.memory.dense(array, operand.dtype) for array, operand in pairs]
        (output,) = request.outputs
        result = self.memory.empty(output.shape, output.dtype)
        self.kernel_for(request)(*inputs, result)
        return result
