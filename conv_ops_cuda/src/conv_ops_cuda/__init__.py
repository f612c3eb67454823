"""The CUDA backend of conv_ops. Installing it is enough: conv_ops finds it by its entry point."""

from conv_ops import Backend, hookimpl

from .backend import CudaBackend

__all__ = ["CudaBackend", "conv_ops_backends"]


@hookimpl
def conv_ops_backends() -> list[Backend]:
    """Register the backend."""
    return [CudaBackend()]
