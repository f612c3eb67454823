"""The `cuda` backend. Host users import this module too, so it defers all that is heavy."""

from collections.abc import Callable

from conv_ops import Backend, Request

from .memory import CudaMemory, cupy, why_no_gpu

_POOL = ("channels_last", "cropping", "omit_nan")
_PATCHES = ("channels_last", "cropping", "layout", "pad_mode")
_CONVOLUTION = ("channels_last", "cropping", "groups", "bias")


class CudaBackend(Backend):
    """Kernels of our own, compiled by NVRTC at first use and launched through CuPy."""

    name = "cuda"
    priority = 20
    memory = CudaMemory()
    operations = {  # noqa: RUF012
        "im2col": (*_PATCHES, "pad_value"),
        "col2im": (*_PATCHES, "reduce", "weights"),
        "max_pool": (*_POOL, "adaptive", "indices"),
        "min_pool": (*_POOL, "adaptive", "indices"),
        "sum_pool": (*_POOL, "adaptive"),
        "avg_pool": (*_POOL, "adaptive", "divisor"),
        "lp_pool": (*_POOL, "p"),
        "median_pool": (*_POOL, "mask"),
        "mode_pool": (*_POOL, "mask"),
        "max_pool_backward": ("channels_last", "cropping", "adaptive"),
        "avg_pool_backward": ("channels_last", "cropping", "adaptive", "divisor"),
        "lp_pool_backward": (*_POOL, "p"),
        "max_unpool": ("channels_last",),
        "conv": (*_CONVOLUTION, "pad_mode"),
        "conv_transpose": _CONVOLUTION,
    }

    def unavailable(self) -> str | None:
        from .compiler import why_no_compiler

        reason = why_no_gpu() or why_no_compiler()
        return reason and f"{reason}; it needs a GPU and its driver, and the extra cuda13 or cuda12"

    def declines(self, request: Request) -> str | None:
        from .plans import why_unplannable

        return why_unplannable(request)

    def prepare(self, request: Request) -> Callable[..., None]:
        from .plans import plan
        from .runner import Runner

        return Runner(request, plan(request), self.memory)

    def describe(self) -> str:
        runtime = cupy().cuda.runtime
        name = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
        return f"{name}, CuPy {cupy().__version__}"
