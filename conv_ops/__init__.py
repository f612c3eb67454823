"""Fast, exact im2col, col2im and pooling for NumPy, CuPy, PyTorch, JAX and Dask arrays."""

from typing import TYPE_CHECKING, Any

from ._config import show_config
from ._convolution import conv, conv_backward, conv_transpose
from ._cpu.parallel import get_num_threads, set_num_threads
from ._patches import col2im, im2col
from ._plugins.backend import Backend, BackendError, UnsupportedError
from ._plugins.memory import Memory
from ._plugins.registry import BackendInfo, backends, use_backend
from ._pooling import (
    adaptive_avg_pool,
    adaptive_max_pool,
    avg_pool,
    lp_pool,
    max_pool,
    median_pool,
    min_pool,
    mode_pool,
    sum_pool,
)
from ._request import Operand, Request
from ._streaming import iter_im2col
from ._tiles.mapping import map_tiles
from ._unpooling import (
    adaptive_avg_pool_backward,
    adaptive_max_pool_backward,
    avg_pool_backward,
    lp_pool_backward,
    max_pool_backward,
    max_unpool,
)
from ._version import __version__
from ._window import Axis, Window, input_size, output_size

if TYPE_CHECKING:
    from ._plugins.hooks import hookimpl
else:

    def __getattr__(name: str) -> Any:
        # Importing pluggy takes longer than all the rest, and only plugins need this name.
        if name != "hookimpl":
            raise AttributeError(f"module 'conv_ops' has no attribute {name!r}")
        from ._plugins.hooks import hookimpl

        return hookimpl


__all__ = [
    "Axis",
    "Backend",
    "BackendError",
    "BackendInfo",
    "Memory",
    "Operand",
    "Request",
    "UnsupportedError",
    "Window",
    "__version__",
    "adaptive_avg_pool",
    "adaptive_avg_pool_backward",
    "adaptive_max_pool",
    "adaptive_max_pool_backward",
    "avg_pool",
    "avg_pool_backward",
    "backends",
    "col2im",
    "conv",
    "conv_backward",
    "conv_transpose",
    "get_num_threads",
    "hookimpl",
    "im2col",
    "input_size",
    "iter_im2col",
    "lp_pool",
    "lp_pool_backward",
    "map_tiles",
    "max_pool",
    "max_pool_backward",
    "max_unpool",
    "median_pool",
    "min_pool",
    "mode_pool",
    "output_size",
    "set_num_threads",
    "show_config",
    "sum_pool",
    "use_backend",
]
