"""The `cpu` backend."""

import math
from functools import partial

from .._plugins.backend import Backend, Kernel
from .._plugins.hooks import hookimpl
from .._request import Request
from . import isa
from .kernel import DRIVERS, CompiledKernel
from .parallel import on_one_thread

# A transpose makes one pass over its result for each cell of a stride.
_MOST_PHASES = 16
# Past these, even one channel of a dense convolution would take too much scratch.
_MOST_TAPS, _MOST_SPAN = 1024, 16384


class CpuBackend(Backend):
    """Compiled, vectorised and threaded kernels."""

    name = "cpu"
    priority = 10
    operations = dict.fromkeys(DRIVERS, Request.FEATURES)

    def declines(self, request: Request) -> str | None:
        if not request.operation.startswith("conv"):
            return None
        if not (request.batch and request.channels and request.filters):
            return "an empty convolution needs no kernel"
        if request.dtype.name not in ("float32", "float64"):
            return "the convolution kernels take float32 and float64"
        axes = request.window.axes
        if request.operation == "conv_transpose":
            phases = math.prod(axis.stride for axis in axes)
            if phases > _MOST_PHASES or request.features & {"cropping", "pad_mode"}:
                return "the transpose takes short strides and zero padding"
        if request.groups == request.channels == request.filters:
            return None
        if not _outruns_blas():
            return "a dense convolution needs AVX2"
        taps, span = math.prod(request.window.kernel), math.prod(axis.span for axis in axes)
        return "the kernel is too large" if taps > _MOST_TAPS or span > _MOST_SPAN else None

    def prepare(self, request: Request) -> Kernel:
        kernel = CompiledKernel(request)
        # A bias gradient is a pool, and is beside BLAS only if its convolution is left to that.
        is_beside_blas = request.beside_blas and not (
            request.operation == "sum_pool" and _outruns_blas()
        )
        # Two pools of spinning threads stall each other for whole time slices.
        return partial(on_one_thread, kernel) if is_beside_blas else kernel

    def describe(self) -> str:
        return f"instruction set {isa.active()}, of {', '.join(isa.supported())}"


def _outruns_blas() -> bool:
    """The baseline kernels have no fused multiply-add."""
    return isa.active() != "baseline"


@hookimpl
def conv_ops_backends() -> list[Backend]:
    """Register the backend."""
    return [CpuBackend()]
