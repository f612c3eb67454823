"""Tensors' dtypes and memory, as NumPy and the device plugins see them."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._plugins.memory import HOST, Memory
from ..device import device_kind

_device_memories: dict[str, Memory] = {}


@cache
def numpy_dtype(dtype: torch.dtype) -> np.dtype:
    """Return NumPy's name for a torch dtype."""
    name = str(dtype).removeprefix("torch.")
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    if name == "complex32" or (name != "bool" and not hasattr(np, name)):
        raise TypeError(f"{dtype} is not supported; convert the tensor first, as with x.float()")
    return np.dtype(name)


@cache
def torch_dtype(dtype: np.dtype) -> torch.dtype:
    """Return torch's name for a NumPy dtype."""
    if not isinstance(found := getattr(torch, dtype.name, None), torch.dtype):
        raise TypeError(f"torch has no dtype like {dtype}; pass numbers")
    return found


def memory_of(tensor: Tensor) -> Memory:
    """Return the memory that holds `tensor`."""
    if tensor.is_cpu:
        return HOST
    # Finding a device's memory takes a view, which makes one stream wait for another.
    if (name := tensor.device.type) not in _device_memories:
        kind = device_kind(tensor.detach())
        _device_memories[name] = HOST if kind is None else kind.memory
    return _device_memories[name]


def view(tensor: Tensor, memory: Memory) -> Any:
    """Return `tensor` as an array of `memory`, without a copy."""
    if memory is not HOST:
        return memory.view(tensor.detach())
    dtype, shape, strides = numpy_dtype(tensor.dtype), tensor.shape, tensor.stride()
    if not tensor.numel():
        return np.empty(shape, dtype)
    # Tensor.numpy() has no bfloat16, and leaves the caller's storage unable to resize for good.
    cells = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    buffer: Any = (ctypes.c_char * (cells * dtype.itemsize)).from_address(tensor.data_ptr())
    buffer.owner = tensor
    return np.ndarray(shape, dtype, buffer, 0, [stride * dtype.itemsize for stride in strides])
