"""Convolution on ResNet, MobileNet and fresh layers, and a whole training step."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view

import conv_ops as co

from ..calls import random_array
from ..case import Case, Contender, Contest, Family
from ..shapes import pick


class Layer(NamedTuple):
    """A square 2-D layer, padded by half its kernel."""

    batch: int
    channels: int
    side: int
    filters: int
    kernel: int
    stride: int = 1
    groups: int = 1

    @property
    def label(self) -> str:
        groups = f", {self.groups} groups" * (self.groups > 1)
        image = f"{self.batch}x{self.channels}x{self.side}²"
        return f"{image} to {self.filters}, {self.kernel}/{self.stride}{groups}"

    @property
    def keywords(self) -> dict[str, Any]:
        return {"stride": self.stride, "padding": self.kernel // 2, "groups": self.groups}

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A channels-first image, weight and bias."""
        x = random_array((self.batch, self.channels, self.side, self.side))
        shape = (self.filters, self.channels // self.groups, self.kernel, self.kernel)
        return x, random_array(shape, seed=1), random_array((self.filters,), seed=2)


RESNET = [
    Layer(8, 3, 224, 64, 7, 2),
    Layer(1, 64, 56, 64, 3),
    Layer(8, 64, 56, 64, 3),
    Layer(8, 64, 56, 128, 3, 2),
    Layer(8, 128, 28, 128, 3),
    Layer(8, 256, 14, 256, 3),
    Layer(8, 512, 7, 512, 3),
    Layer(1, 512, 7, 512, 3),
    Layer(8, 64, 56, 256, 1),
    Layer(8, 1024, 14, 256, 1),
    Layer(8, 256, 56, 512, 1, 2),
]
MOBILENET = [
    Layer(8, 3, 224, 32, 3, 2),
    Layer(8, 32, 112, 32, 3, 1, 32),
    Layer(8, 96, 112, 96, 3, 2, 96),
    Layer(1, 144, 56, 144, 3, 1, 144),
    Layer(8, 120, 28, 120, 5, 1, 120),
    Layer(8, 384, 14, 384, 3, 1, 384),
    Layer(8, 960, 7, 960, 3, 1, 960),
    Layer(8, 32, 112, 16, 1),
    Layer(8, 24, 56, 144, 1),
    Layer(8, 960, 7, 160, 1),
]


def _fresh(rng: np.random.Generator) -> Iterator[Layer]:
    for number in range(8):
        batch, side = pick(rng, (1, 2, 5, 8)), int(rng.integers(9, 75))
        channels, filters = (4 * int(n) for n in rng.integers(2, 40, 2))
        groups = (1, 1, channels, pick(rng, (1, 2, 4)))[number % 4]
        kernel = pick(rng, (3, 3, 5, 7 if groups == channels else 1))
        filters = channels if groups == channels else filters
        yield Layer(batch, channels, side, filters, kernel, pick(rng, (1, 1, 2)), groups)


def _numpy_recipe(layer: Layer, x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Pad, view the windows, and contract them with the weight."""
    margin, step = (layer.kernel // 2,) * 2, layer.stride
    padded = np.pad(x, ((0, 0), (0, 0), margin, margin)) if layer.kernel > 1 else x
    windows = sliding_window_view(padded, weight.shape[2:], (2, 3))[:, :, ::step, ::step]
    windows = windows.reshape(len(x), layer.groups, -1, *windows.shape[2:])
    weight = weight.reshape(layer.groups, -1, *weight.shape[1:])
    y = np.einsum("ngchwij,gfcij->ngfhw", windows, weight, optimize=True)
    return np.add(y.reshape(len(x), -1, *y.shape[3:]), bias[:, None, None], order="C")


def _against_numpy(layer: Layer) -> Contest:
    arrays = layer.arrays()
    ours = Contender("conv_ops", partial(co.conv, *arrays, **layer.keywords))
    return Contest(ours, [Contender("NumPy", partial(_numpy_recipe, layer, *arrays))])


def _against_torch(layer: Layer) -> Contest:
    arrays = layer.arrays()
    ours = Contender("conv_ops", partial(co.conv, *arrays, **layer.keywords))
    theirs = partial(F.conv2d, *map(torch.from_numpy, arrays), **layer.keywords)
    return Contest(ours, [Contender("torch", theirs)])


def _channels_last(layer: Layer) -> Contest:
    x, weight, bias = layer.arrays()
    moved = (x.transpose(0, 2, 3, 1).copy(), weight.transpose(2, 3, 1, 0).copy(), bias)
    ours = Contender("conv_ops", partial(co.conv, *moved, channels_last=True, **layer.keywords))
    tensors = (torch.from_numpy(a).to(memory_format=torch.channels_last) for a in (x, weight))
    theirs = partial(F.conv2d, *tensors, torch.from_numpy(bias), **layer.keywords)
    return Contest(ours, [Contender("torch", theirs, lambda y: y.permute(0, 2, 3, 1))])


def _backward(layer: Layer) -> Contest:
    x, weight, _ = layer.arrays()
    arrays = (random_array(co.conv(x, weight, **layer.keywords).shape, seed=3), x, weight)
    ours = Contender("conv_ops", partial(co.conv_backward, *arrays, **layer.keywords))
    geometry = ([layer.stride] * 2, [layer.kernel // 2] * 2, [1, 1], False, [0, 0], layer.groups)
    inputs = (*map(torch.from_numpy, arrays), [layer.filters], *geometry, [True] * 3)
    return Contest(
        ours, [Contender("torch", partial(torch.ops.aten.convolution_backward, *inputs))]
    )


def _layers(contest: Callable[[Layer], Contest], rng: np.random.Generator) -> Iterator[Case]:
    for origin, layers in {"ResNet": RESNET, "MobileNet": MOBILENET, "fresh": _fresh(rng)}.items():
        yield from (Case(f"{origin} {one.label}", partial(contest, one)) for one in layers)


def _numpy_step(x: np.ndarray, parameters: list[np.ndarray]) -> list[np.ndarray]:
    """The gradients of half the mean square of a network: convolve, ReLU and max pool, once per
    layer, and then a matrix product, which sets BLAS's threads spinning."""
    (*layers, head), saved = parameters, []
    for weight, bias in zip(layers[::2], layers[1::2], strict=True):
        y = co.conv(x, weight, bias, padding=1)
        pooled, indices = co.max_pool(y, 2, return_indices=True)
        saved.append((x, weight, indices, pooled > 0))
        x = np.maximum(pooled, 0)
    features = x.reshape(len(x), -1)
    grad = features @ head / (len(x) * head.shape[1])
    gradients, grad = [features.T @ grad], (grad @ head.T).reshape(x.shape)
    for x, weight, indices, active in reversed(saved):
        grad = co.max_pool_backward(grad * active, indices, x.shape[2:], 2)
        grad, *pair = co.conv_backward(grad, x, weight, padding=1)
        gradients[:0] = pair
    return gradients


def _torch_step(x: torch.Tensor, parameters: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    *layers, head = parameters
    with torch.enable_grad():
        for weight, bias in zip(layers[::2], layers[1::2], strict=True):
            x = F.max_pool2d(F.conv2d(x, weight, bias, padding=1), 2).relu()
        return torch.autograd.grad((x.flatten(1) @ head).square().mean() / 2, parameters)


def _training_step(batch: int, side: int, widths: tuple[int, ...]) -> Contest:
    x, parameters = random_array((batch, widths[0], side, side)), []
    for channels, filters in pairwise(widths):
        weight = random_array((filters, channels, 3, 3), seed=filters) / channels**0.5
        parameters += [weight, random_array((filters,))]
    features = widths[-1] * (side >> len(widths) - 1) ** 2
    parameters.append(random_array((features, 100)) / features**0.5)
    tensors = [torch.from_numpy(parameter).requires_grad_() for parameter in parameters]
    theirs = Contender("torch", partial(_torch_step, torch.from_numpy(x), tensors))
    # Rounding may break a near tie in a max pool the other way, and move one cell's gradient.
    ours = Contender("conv_ops", partial(_numpy_step, x, parameters))
    return Contest(ours, [theirs], tolerance=1e-2)


def _training_steps(rng: np.random.Generator) -> Iterator[Case]:
    fresh = (
        int(rng.integers(8, 32)),
        int(rng.integers(24, 64)),
        (3, 24, int(rng.integers(30, 70))),
    )
    for batch, side, widths in [(64, 28, (1, 32, 64)), (32, 32, (3, 64, 128, 256)), fresh]:
        label = f"{batch} images of {side}², channels {' to '.join(map(str, widths))}"
        yield Case(label, partial(_training_step, batch, side, widths))


FAMILIES = [
    Family("conv", partial(_layers, _against_torch), goal=1),
    Family("conv, against NumPy", partial(_layers, _against_numpy), goal=2),
    Family("conv, channels-last", partial(_layers, _channels_last), goal=1),
    Family("conv_backward", partial(_layers, _backward), goal=1),
    Family("training step in NumPy", _training_steps, goal=1),
]
