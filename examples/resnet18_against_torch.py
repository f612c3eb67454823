"""Check resnet18.py against the same network in torch, and time both.

python examples/resnet18_against_torch.py
"""

import time
import timeit
from functools import partial
from statistics import median

import numpy as np
import torch
import torch.nn.functional as F
from resnet18 import fold_batch_norms, load_photograph, load_weights, resnet18


def torch_resnet18(x, conv, fc):
    """`conv(x, name, stride, padding)` runs one convolution and its batch norm."""
    x = F.max_pool2d(conv(x, "conv1", 2, 3).relu_(), 3, 2, 1)
    for stage in (1, 2, 3, 4):
        for number in (0, 1):
            block, shrinks = f"layer{stage}.{number}", stage > 1 and number == 0
            y = conv(x, f"{block}.conv1", 1 + shrinks, 1).relu_()
            y = conv(y, f"{block}.conv2", 1, 1)
            x = y.add_(conv(x, f"{block}.downsample.0", 2, 0) if shrinks else x).relu_()
    return F.linear(x.mean((2, 3)), *fc)


def as_published(weights, x, name, stride, padding):
    norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
    parts = ("running_mean", "running_var", "weight", "bias")
    x = F.conv2d(x, weights[f"{name}.weight"], None, stride, padding)
    return F.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))


def folded(layers, x, name, stride, padding):
    return F.conv2d(x, *layers[name], stride, padding)


def milliseconds(run):
    time.sleep(0.3)  # Let the other library's threads stop spinning.
    return 1000 * median(timeit.repeat(run, number=1, repeat=15))


@torch.inference_mode()
def main():
    weights, x = load_weights(), load_photograph()
    layers, tensor = fold_batch_norms(weights), torch.from_numpy(x)
    published = {name: torch.from_numpy(array) for name, array in weights.items()}
    tensors = {name: tuple(map(torch.from_numpy, pair)) for name, pair in layers.items()}

    expected = torch_resnet18(tensor, partial(as_published, published), tensors["fc"])
    difference = np.abs(resnet18(x, layers) - expected.numpy()).max()
    print(f"largest difference in the logits: {difference:.1e}")
    assert difference < 1e-3

    # Both are timed with the batch norms folded in.
    ours = milliseconds(lambda: resnet18(x, layers))
    theirs = milliseconds(lambda: torch_resnet18(tensor, partial(folded, tensors), tensors["fc"]))
    print(f"one image: conv_ops {ours:.1f} ms, torch {theirs:.1f} ms")


if __name__ == "__main__":
    main()
