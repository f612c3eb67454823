"""Differentiable calls, which take NumPy arrays, tensors and JAX arrays alike."""

import math
import zlib
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import conv_ops as co

IMAGE, LAST, SIGNAL = (2, 2, 4, 3), (1, 4, 3, 2), (1, 2, 5)
UNEVEN = {"stride": (2, 1), "padding": ((1, 0), (-1, 2)), "rounding": "ceil"}
OMIT = {"nan_policy": "omit", "stride": 1, "padding": 1}


class Case(NamedTuple):
    name: str
    function: object
    shapes: tuple
    #: "real", "complex", "mixed" (only the first is complex), "nan" or "positive".
    data: str = "real"

    def arrays(self, seed=0):
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), seed])
        arrays = [rng.standard_normal(shape) for shape in self.shapes]
        for slot in range({"complex": len(arrays), "mixed": 1}.get(self.data, 0)):
            arrays[slot] = arrays[slot] + 1j * rng.standard_normal(self.shapes[slot])
        if self.data == "nan":
            arrays[0].flat[[1, 2, 8]] = np.nan
        return [abs(array) + 0.5 for array in arrays] if self.data == "positive" else arrays


def case(name, function, *shapes, data="real", **keywords):
    return Case(name, partial(function, **keywords), shapes, data)


def finite(function):
    """Drop the windows of the "nan" data that hold nothing else, and so give NaN."""
    return lambda x, **keywords: function(x, **keywords)[..., [0, 1, 3, 4, 5]]


def unpooled(x):
    return co.max_unpool(*co.max_pool(x, (2,), stride=1, return_indices=True), (5,))


def overwritten(values):
    return co.max_unpool(values, [[[2, 2, -1, 0, 2], [1, 3, 3, 1, -1]]], (4,))


def scattered(grad):
    return co.max_pool_backward(grad, [[[1, 1, -1], [0, 2, 3]]], (4,), (2,), stride=1)


def weighted(cols, weights):
    return co.col2im(cols, (5,), reduce="mean", weights=weights, stride=2, padding=1, layout="kocn")


def flattened_conv_backward(grad, x, weight):
    grad_x, grad_weight, grad_bias = co.conv_backward(grad, x, weight, stride=2)
    return grad_x.sum(-1) * grad_weight.sum((0, 2)) * grad_bias.sum()


CASES = [
    case("im2col", co.im2col, IMAGE, kernel=2, pad_value=3, **UNEVEN),
    case("im2col last", co.im2col, LAST, kernel=2, dilation=(2, 1), channels_last=True),
    case("im2col ckno", co.im2col, SIGNAL, kernel=(3,), layout="ckno", data="complex"),
    *(
        case(f"im2col {mode}", co.im2col, (4,), kernel=3, padding=5, pad_mode=mode)
        for mode in ("edge", "reflect", "symmetric", "wrap")
    ),
    case("col2im", co.col2im, (1, 2, 3, 4), spatial_shape=(4,), padding=1, pad_mode="reflect"),
    case("col2im mean", co.col2im, (1, 3, 2, 2), spatial_shape=(5,), reduce="mean", stride=2,
         padding=((1, 0),), channels_last=True),
    case("col2im uncovered", co.col2im, (2, 2), spatial_shape=(5,), reduce="mean", stride=3),
    case("col2im weights", weighted, (3, 3, 2, 2), (3,), data="positive"),
    case("col2im max", co.col2im, (1, 2, 3, 4), spatial_shape=(4,), reduce="max", padding=1),
    case("max", co.max_pool, IMAGE, kernel=2, **UNEVEN, pad_mode="wrap"),
    case("max dilated", co.max_pool, SIGNAL, kernel=(2,), dilation=2, stride=1, padding=1),
    case("max omit", finite(co.max_pool), SIGNAL, kernel=(2,), data="nan", **OMIT),
    case("min last", co.min_pool, LAST, kernel=2, stride=1, padding="same", channels_last=True),
    case("adaptive max", co.adaptive_max_pool, IMAGE, output_size=(3, 2)),
    case("adaptive avg", co.adaptive_avg_pool, IMAGE, output_size=(3, 5)),
    case("sum", co.sum_pool, IMAGE, kernel=2, **UNEVEN),
    case("sum omit", co.sum_pool, SIGNAL, kernel=(2,), data="nan", **OMIT),
    case("sum to complex", co.sum_pool, SIGNAL, kernel=(2,), dtype="complex128"),
    case("avg reflect", co.avg_pool, LAST, kernel=3, padding=2, pad_mode="reflect",
         channels_last=True, data="complex"),
    *(
        case(f"avg {divisor}", co.avg_pool, (6,), kernel=3, stride=2, padding=1, rounding="ceil",
             divisor=divisor)
        for divisor in ("valid", "padded", "kernel", -5)
    ),
    *(
        case(f"avg omit {divisor}", finite(co.avg_pool), SIGNAL, kernel=(2,), divisor=divisor,
             data="nan", **OMIT)
        for divisor in ("valid", "padded", "kernel")
    ),
    *(case(f"lp {p}", co.lp_pool, SIGNAL, kernel=(3,), p=p, stride=1, padding=1)
      for p in (0.5, 1, 2, 3, math.inf)),
    case("lp last", co.lp_pool, LAST, kernel=2, channels_last=True, **UNEVEN),
    case("lp omit", co.lp_pool, SIGNAL, kernel=(2,), p=3, data="nan", **OMIT),
    case("lp complex", co.lp_pool, (5,), kernel=2, stride=1, data="complex"),
    case("unpool", unpooled, SIGNAL),
    case("unpool overwrites", overwritten, SIGNAL),
    case("max backward", scattered, (1, 2, 3)),
    case("avg backward", co.avg_pool_backward, (1, 2, 4), spatial_shape=(3,), kernel=2,
         padding=((2, 3),)),
    case("adaptive avg backward", co.adaptive_avg_pool_backward, (3,), spatial_shape=(5,)),
    case("lp backward", co.lp_pool_backward, (1, 2, 4), SIGNAL, kernel=(2,), stride=1, p=3),
    case("lp backward inf", co.lp_pool_backward, (2,), (5,), kernel=2, p=math.inf),
    case("conv", co.conv, (2, 2, 4), (4, 1, 2), (4,), groups=2, stride=2, padding=1),
    case("conv last", co.conv, LAST, (2, 2, 2, 1), padding=1, pad_mode="edge", channels_last=True),
    case("conv complex", co.conv, SIGNAL, (2, 2, 2), (2,), data="complex"),
    case("conv mixed", co.conv, SIGNAL, (1, 2, 2), data="mixed"),
    case("conv transpose", co.conv_transpose, (2, 2, 3), (2, 3, 2), (3,), stride=2),
    case("conv backward", flattened_conv_backward, (1, 3, 2), SIGNAL, (3, 2, 2)),
]  # fmt: skip

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def named(*names):
    by_name = {case.name: case for case in CASES}
    return pytest.mark.parametrize("case", [by_name[name] for name in names], ids=names)


# Each is a function, its input, and the gradient of the sum of its result.
KNOWN_GRADIENTS = {
    "window of padding only": (partial(co.max_pool, kernel=2, dilation=2, padding=1), [7], [0]),
    "dilated": (
        partial(co.max_pool, kernel=2, dilation=2, stride=1),
        [1, 5, 2, 4, 3],
        [0, 1, 1, 0, 1],
    ),
    "unpool": (
        lambda x: co.max_unpool(*co.max_pool(x, 2, stride=1, return_indices=True), (3,)),
        [1, 9, 2],
        [0, 1, 0],
    ),
    "the first of a tie": (partial(co.max_pool, kernel=2), [3, 3], [1, 0]),
    "zero norm": (partial(co.lp_pool, kernel=2), [0, 0, 3, -4], [0, 0, 0.6, -0.8]),
    "norm near overflow": (partial(co.lp_pool, kernel=2), [3e20, 4e20], [0.6, 0.8]),
    "max of NaNs only": (
        partial(co.max_pool, kernel=2, nan_policy="omit"),
        [np.nan, np.nan, np.nan, 1],
        [0, 0, 0, 1],
    ),
    "average of NaNs only": (
        partial(co.avg_pool, kernel=2, nan_policy="omit"),
        [np.nan, np.nan, np.nan, 1],
        [0, 0, 0, 1],
    ),
    "ties in a merge": (
        lambda x: co.col2im(co.im2col(x, 2), (3,), reduce="max"),
        [1, 2, 3],
        [1, 1, 1],
    ),
}
known_gradients = pytest.mark.parametrize(
    ("function", "values", "expected"), KNOWN_GRADIENTS.values(), ids=KNOWN_GRADIENTS
)
no_derivative = pytest.mark.parametrize(
    "function",
    [
        partial(co.median_pool, kernel=2),
        partial(co.mode_pool, kernel=2),
        partial(co.avg_pool, kernel=2, dtype="int16"),
    ],
    ids=["median", "mode", "integer result"],
)
