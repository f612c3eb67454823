"""The WebGPU backend of conv_ops, and an array that keeps a chain of calls on the device."""

from ._array import WebGPUArray, to_device
from ._backend import conv_ops_backends
from ._device import adapter, synchronize

__all__ = ["WebGPUArray", "adapter", "conv_ops_backends", "synchronize", "to_device"]
