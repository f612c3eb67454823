"""PyTorch tensors. Importing this package registers the `conv_ops::` operators."""

from .kind import TORCH_KIND

__all__ = ["TORCH_KIND"]
