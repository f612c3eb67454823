"""The `cpu` backend."""

from .._plugins.backend import Backend, Kernel
from .._plugins.hooks import hookimpl
from .._request import Request
from . import isa
from .kernel import DRIVERS, CompiledKernel


class CpuBackend(Backend):
    """Compiled, vectorised and threaded kernels."""

    name = "cpu"
    priority = 10
    operations = dict.fromkeys(DRIVERS, Request.FEATURES)

    def prepare(self, request: Request) -> Kernel:
        return CompiledKernel(request)

    def describe(self) -> str:
        return f"instruction set {isa.active()}, of {', '.join(isa.supported())}"


@hookimpl
def conv_ops_backends() -> list[Backend]:
    """Register the backend."""
    return [CpuBackend()]
