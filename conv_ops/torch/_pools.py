"""The pools, with the signatures and conventions of `torch.nn.functional`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._pooling import adaptive_avg_pool, adaptive_max_pool, avg_pool, max_pool, sum_pool
from ._conventions import Sizes, check_axes, spread

OutputSize = int | Sequence[int | None] | None


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool1d`."""
    return _max(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool2d`."""
    return _max(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool3d`."""
    input = input if return_indices else _autocast(input)
    return _max(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """As `torch.nn.functional.avg_pool1d`."""
    divisor = _divisor(count_include_pad, None)
    return _average(1, input, kernel_size, stride, padding, ceil_mode, divisor)


def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As `torch.nn.functional.avg_pool2d`."""
    divisor = _divisor(count_include_pad, divisor_override)
    return _average(2, input, kernel_size, stride, padding, ceil_mode, divisor)


def avg_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As `torch.nn.functional.avg_pool3d`."""
    divisor = _divisor(count_include_pad, divisor_override)
    return _average(3, _autocast(input), kernel_size, stride, padding, ceil_mode, divisor)


def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """As `torch.nn.functional.adaptive_max_pool1d`."""
    return _adaptive_max(1, input, output_size, return_indices)


def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """As `torch.nn.functional.adaptive_max_pool2d`."""
    return _adaptive_max(2, input, output_size, return_indices)


def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """As `torch.nn.functional.adaptive_max_pool3d`."""
    return _adaptive_max(3, _autocast(input), output_size, return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool1d`."""
    return _adaptive_average(1, input, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool2d`."""
    return _adaptive_average(2, input, output_size)


def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool3d`."""
    return _adaptive_average(3, _autocast(input), output_size)


def _max(
    rank: int,
    x: Tensor,
    kernel: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil: bool,
    indices: bool,
) -> Any:
    check_axes("pool", x.shape, rank + 1)
    result = max_pool(
        x,
        spread(kernel, rank),
        return_indices=bool(indices),
        stride=_stride(stride, rank),
        dilation=spread(dilation, rank),
        padding=spread(padding, rank),
        rounding="ceil" if ceil else "floor",
        channels_last=False,
    )
    return _in_torch_format(result, x, rank)


def _average(
    rank: int, x: Tensor, kernel: Any, stride: Any, padding: Any, ceil: bool, divisor: Any
) -> Tensor:
    check_axes("pool", x.shape, rank + 1)
    kernel = spread(kernel, rank)
    geometry: dict[str, Any] = {
        "stride": _stride(stride, rank),
        "padding": spread(padding, rank),
        "rounding": "ceil" if ceil else "floor",
        "channels_last": False,
    }
    if x.is_floating_point() or x.is_complex():
        return _in_torch_format(avg_pool(x, kernel, divisor=divisor, **geometry), x, rank)
    # Torch rounds an integer average toward zero.
    if divisor in ("valid", "padded"):
        ones = x.new_ones(x.shape[-rank:], dtype=torch.float64)
        share = avg_pool(ones, kernel, divisor=divisor, **geometry)
        divisor = (sum_pool(ones, kernel, **geometry) / share).nan_to_num(1).round().long()
    total = sum_pool(x.long(), kernel, **geometry)
    return _in_torch_format(total.div(divisor, rounding_mode="trunc").to(x.dtype), x, rank)


def _adaptive_max(rank: int, x: Tensor, output_size: Any, indices: bool) -> Any:
    check_axes("pool", x.shape, rank + 1)
    sizes = spread(output_size, rank)
    if 0 in sizes:
        empty = _empty(x, sizes)
        return (empty, torch.empty_like(empty, dtype=torch.int64)) if indices else empty
    result = adaptive_max_pool(x, sizes, return_indices=bool(indices), channels_last=False)
    return _in_torch_format(result, x, rank)


def _adaptive_average(rank: int, x: Tensor, output_size: Any) -> Tensor:
    check_axes("pool", x.shape, rank + 1)
    sizes = spread(output_size, rank)
    if 0 in sizes:
        return _empty(x, sizes)
    return _in_torch_format(adaptive_avg_pool(x, sizes, channels_last=False), x, rank)


def _empty(x: Tensor, sizes: Sequence[int | None]) -> Tensor:
    """Return the result for an `output_size` of 0, still joined to `x` for autograd."""
    rank = len(sizes)
    shape = [n if size is None else size for n, size in zip(x.shape[-rank:], sizes, strict=True)]
    return x.flatten()[:0].reshape(*x.shape[:-rank], *shape).clone()


def _stride(stride: Any, rank: int) -> Any:
    is_default = stride is None or (isinstance(stride, (tuple, list)) and not stride)
    return None if is_default else spread(stride, rank)


def _divisor(count_include_pad: bool, divisor_override: int | None) -> int | str:
    if divisor_override is not None:
        return divisor_override
    return "padded" if count_include_pad else "valid"


def _in_torch_format(result: Any, x: Tensor, rank: int) -> Any:
    """Keep channels last only where torch has that format, so that `view` works where it did."""
    if rank > 1 and x.ndim == rank + 2:
        return result
    if isinstance(result, tuple):
        return result[0].contiguous(), result[1].contiguous()
    return result.contiguous()


def _autocast(x: Tensor) -> Tensor:
    """Under autocast on the CPU, torch's 3-D pools work in float32."""
    is_half = x.dtype in (torch.float16, torch.bfloat16)
    return x.float() if is_half and x.is_cpu and torch.is_autocast_enabled("cpu") else x
