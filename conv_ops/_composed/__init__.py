"""Operations built once, above the backends, from other requests and array arithmetic."""

from functools import lru_cache, partial

from .._plugins import registry
from .._plugins.backend import Kernel, UnsupportedError
from .._plugins.memory import Memory
from .._request import Request
from . import complex_parts, convolution, narrowing
from .toolkit import Toolkit


@lru_cache(maxsize=512)
def kernel_for(request: Request, memory: Memory, backend: str | None) -> Kernel:
    """Return the kernel that runs `request` on dense arrays in `memory`."""
    for recipe in (complex_parts, narrowing):
        if recipe.applies(request):
            return partial(recipe.run, _toolkit(request, memory, backend), request)
    try:
        chosen = registry.choose(request, memory, backend)
    except UnsupportedError:
        if not convolution.applies(request):
            raise
        return partial(convolution.run, _toolkit(request, memory, backend), request)
    return chosen.prepare(request)


def _toolkit(request: Request, memory: Memory, backend: str | None) -> Toolkit:
    if memory.namespace is None:
        raise UnsupportedError(
            f"{request.operation} from {request.dtype} to {request.result_dtype} needs array "
            f"arithmetic, which device {memory.device!r} lacks; move the data to the host"
        )
    return Toolkit(memory, memory.namespace, lambda part: kernel_for(part, memory, backend))
