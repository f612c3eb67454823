"""The `cpu` backend."""

import math
from functools import partial

from .._plugins.backend import Backend, Kernel
from .._plugins.hooks import hookimpl
from .._request import Request
from . import isa
from .kernel import DRIVERS, CompiledKernel
from .parallel import on_one_thread

# A depthwise transpose makes one pass over its result for each cell of a stride.
_MOST_PHASES = 16


class CpuBackend(Backend):
    """Compiled, vectorised and threaded kernels."""

    name = "cpu"
    priority = 10
    operations = dict.fromkeys(DRIVERS, Request.FEATURES)

    def declines(self, request: Request) -> str | None:
        if not request.operation.startswith("conv"):
            return None
        if not 0 < request.groups == request.channels == request.filters or not request.batch:
            return "only depthwise convolution has a kernel"
        if request.dtype.name not in ("float32", "float64"):
            return "the depthwise kernel takes float32 and float64"
        if request.operation == "conv_transpose":
            phases = math.prod(axis.stride for axis in request.window.axes)
            if phases > _MOST_PHASES or request.features & {"cropping", "pad_mode"}:
                return "the depthwise transpose takes short strides and zero padding"
        return None

    def prepare(self, request: Request) -> Kernel:
        kernel = CompiledKernel(request)
        # Two pools of spinning threads stall each other for whole time slices.
        return partial(on_one_thread, kernel) if request.beside_blas else kernel

    def describe(self) -> str:
        return f"instruction set {isa.active()}, of {', '.join(isa.supported())}"


@hookimpl
def conv_ops_backends() -> list[Backend]:
    """Register the backend."""
    return [CpuBackend()]
