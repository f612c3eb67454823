"""`accelerate`, and the layers that it swaps in. Each is its torch layer with another forward."""

from typing import Any, TypeVar

from torch import Tensor, fx, nn

from . import _patches, _pools

Model = TypeVar("Model", bound=nn.Module)


def accelerate(model: Model) -> Model:
    """Make the pooling, `Unfold` and `Fold` layers of `model` use conv_ops, and return it.

    The layers change in place, and keep their settings, hooks and base classes. Subclasses of
    torch's layers, and direct calls of `torch.nn.functional`, are left as they are.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}; pass a torch.nn.Module")
    for layer in model.modules():
        if type(layer) in _SWAPS:
            layer.__class__ = _SWAPS[type(layer)]
    return model


class _Accelerated:
    """Calls the drop-in function called `function` with the layer's `settings`, in order."""

    function: str
    settings: tuple[str, ...]

    def forward(self, input: Tensor) -> Any:
        return drop_in(self.function, input, *[getattr(self, name) for name in self.settings])


@fx.wrap
def drop_in(name: str, *arguments: Any) -> Any:
    """Call a function by name, as one node under `torch.fx`, like the layer that it stands for."""
    return getattr(_pools if "pool" in name else _patches, name)(*arguments)


def _swap(layer: type[nn.Module], function: Any, settings: str) -> tuple[type, type]:
    name = f"ConvOps{layer.__name__}"
    members = {"function": function.__name__, "settings": tuple(settings.split())}
    # Pickle finds a class by its module and name.
    globals()[name] = type(name, (_Accelerated, layer), {**members, "__module__": __name__})
    return layer, globals()[name]


_MAX = "kernel_size stride padding dilation ceil_mode return_indices"
_AVERAGE = "kernel_size stride padding ceil_mode count_include_pad"
_SWAPS = dict(
    [
        _swap(nn.Unfold, _patches.unfold, "kernel_size dilation padding stride"),
        _swap(nn.Fold, _patches.fold, "output_size kernel_size dilation padding stride"),
        _swap(nn.MaxPool1d, _pools.max_pool1d, _MAX),
        _swap(nn.MaxPool2d, _pools.max_pool2d, _MAX),
        _swap(nn.MaxPool3d, _pools.max_pool3d, _MAX),
        _swap(nn.AvgPool1d, _pools.avg_pool1d, _AVERAGE),
        _swap(nn.AvgPool2d, _pools.avg_pool2d, f"{_AVERAGE} divisor_override"),
        _swap(nn.AvgPool3d, _pools.avg_pool3d, f"{_AVERAGE} divisor_override"),
        _swap(nn.AdaptiveMaxPool1d, _pools.adaptive_max_pool1d, "output_size return_indices"),
        _swap(nn.AdaptiveMaxPool2d, _pools.adaptive_max_pool2d, "output_size return_indices"),
        _swap(nn.AdaptiveMaxPool3d, _pools.adaptive_max_pool3d, "output_size return_indices"),
        _swap(nn.AdaptiveAvgPool1d, _pools.adaptive_avg_pool1d, "output_size"),
        _swap(nn.AdaptiveAvgPool2d, _pools.adaptive_avg_pool2d, "output_size"),
        _swap(nn.AdaptiveAvgPool3d, _pools.adaptive_avg_pool3d, "output_size"),
    ]
)
