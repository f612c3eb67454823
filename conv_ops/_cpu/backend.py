"""The `cpu` backend."""

from .._plugins.backend import Backend
from .._plugins.hooks import hookimpl


class CpuBackend(Backend):
    """Compiled, vectorised and threaded kernels."""

    name = "cpu"
    priority = 10


@hookimpl
def conv_ops_backends() -> list[Backend]:
    """Register the backend."""
    return [CpuBackend()]
