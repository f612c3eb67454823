"""Classify a photograph with ResNet-18, in NumPy and conv_ops alone.

    python examples/resnet18.py [PHOTOGRAPH]

The weights are timm/resnet18.a1_in1k (47 MB, Apache-2.0), fetched from Hugging Face on first use.
The default photograph is scikit-image's cat, by Stefan van der Walt (CC0).
"""

import json
import sys
from pathlib import Path

import numpy as np
import skimage
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import conv_ops as co


def load_weights():
    return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


def load_labels():
    # timm's repository does not name the ImageNet classes; this one does, in the same order.
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())
    return [names["id2label"][str(number)] for number in range(1000)]


def load_photograph(path=None):
    """Return a normalised centre crop, shaped (1, 3, 224, 224)."""
    image = Image.open(path) if path else Image.fromarray(skimage.data.chelsea())
    image = ImageOps.fit(ImageOps.exif_transpose(image).convert("RGB"), (224, 224), bleed=0.025)
    pixels = (np.asarray(image) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def fold_batch_norms(weights):
    """Return each layer's weight and bias, with a convolution's batch norm folded in."""
    layers = {"fc": (weights["fc.weight"], weights["fc.bias"])}
    for name in (key.removesuffix(".weight") for key in weights if weights[key].ndim == 4):
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        layers[name] = weights[f"{name}.weight"] * scale[:, None, None, None], bias
    return layers


def relu(x):
    return np.maximum(x, 0, out=x)


def resnet18(x, layers):
    """Return the logits of a batch of images."""
    x = co.conv(x, *layers["conv1"], stride=2, padding=3)
    x = relu(co.max_pool(x, 3, stride=2, padding=1))
    for block in (f"layer{stage}.{number}" for stage in (1, 2, 3, 4) for number in (0, 1)):
        shortcut = layers.get(f"{block}.downsample.0")
        y = relu(co.conv(x, *layers[f"{block}.conv1"], stride=2 if shortcut else 1, padding=1))
        y = co.conv(y, *layers[f"{block}.conv2"], padding=1)
        y += co.conv(x, *shortcut, stride=2) if shortcut else x
        x = relu(y)
    # As a 1x1 convolution, since `@` would leave BLAS's threads spinning through the next call.
    weight, bias = layers["fc"]
    return co.conv(co.adaptive_avg_pool(x, 1), weight[:, :, None, None], bias).reshape(len(x), -1)


def main(path=None):
    (logits,) = resnet18(load_photograph(path), fold_batch_norms(load_weights()))
    odds, labels = np.exp(logits - logits.max()), load_labels()
    for number in logits.argsort()[:-6:-1]:
        print(f"{odds[number] / odds.sum():6.1%}  {labels[number]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
