"""Planes of more than 2**31 cells, through every kernel. These need up to 9 GiB of memory.

An input is zero but for its first and last rows. So is the result, and those rows of it equal the
reference's result for the same input with the middle cut out.
"""

import numpy as np
import pytest

import conv_ops as co

pytestmark = [pytest.mark.large, pytest.mark.resources]

TALL, SHORT, WIDTH, ENDS = 2**16 + 32, 48, 2**15, 16
FILTER = {"kernel": 3, "stride": 1, "padding": 1}


def image(rows, dtype, step=1):
    """A plane of `rows` by `WIDTH` cells, or of its windows at stride `step`."""
    array = np.zeros((rows // step, WIDTH // step), dtype)
    ends = np.random.default_rng(0).integers(0, 9, (2, ENDS // step, WIDTH // step))
    array[: ENDS // step], array[-ENDS // step :] = ends
    return array


def indices(rows):
    return np.add.outer(np.arange(1, rows, 4) * WIDTH, np.arange(2, WIDTH, 4))


def places(rows, **options):
    """Each index of a max pool, less that of its window's first cell."""
    return co.max_pool(image(rows, "u1"), 4, return_indices=True, **options)[1] - (
        indices(rows) - WIDTH - 2
    )


def pool(function, dtype, **window):
    return lambda rows, **options: function(image(rows, dtype), **window or FILTER, **options)


def convolution(function):
    weight = np.arange(9, dtype="f4").reshape(1, 1, 3, 3)
    return lambda rows, **options: function(
        image(rows, "f4")[None, None], weight, padding=1, **options
    )[0, 0]


CALLS = {
    "im2col": lambda rows, **options: co.im2col(
        image(rows, "u1"), (1, 2), padding="same", layout="nock", **options
    ),
    "im2col by shifts": lambda rows, **options: co.im2col(
        image(rows, "u1"), (2, 1), padding="same", **options
    )[1, 0],
    "col2im": lambda rows, **options: co.col2im(
        image(rows, "f2")[None, None], (rows, WIDTH), **options
    ),
    "max_pool": pool(co.max_pool, "u1"),
    "min_pool in one row": lambda rows, **options: co.min_pool(
        image(rows, "u1").ravel(), **FILTER, **options
    ).reshape(rows, WIDTH),
    "max_pool with indices": places,
    "sum_pool": pool(co.sum_pool, "f2"),
    "avg_pool": pool(co.avg_pool, "f2"),
    "lp_pool": pool(co.lp_pool, "f2"),
    "median_pool": pool(co.median_pool, "u1"),
    "mode_pool": pool(co.mode_pool, "u1", kernel=(1, 3), stride=1, padding="same"),
    "adaptive_max_pool": pool(co.adaptive_max_pool, "u1", output_size=(None, WIDTH + 1)),
    "max_pool_backward": lambda rows, **options: co.max_pool_backward(
        image(rows, "f2", 4), indices(rows), (rows, WIDTH), 4, **options
    ),
    "avg_pool_backward": lambda rows, **options: co.avg_pool_backward(
        image(rows, "f2", 4), (rows, WIDTH), 4, **options
    ),
    "lp_pool_backward": lambda rows, **options: co.lp_pool_backward(
        image(rows, "f2", 4), image(rows, "f2"), 4, **options
    ),
    "max_unpool": lambda rows, **options: co.max_unpool(
        image(rows, "u1", 4), indices(rows), (rows, WIDTH), **options
    ),
    "conv": convolution(co.conv),
    "conv_transpose": convolution(co.conv_transpose),
}


@pytest.mark.parametrize("name", CALLS)
def test_past_32_bits(name):
    expected = CALLS[name](SHORT, backend="reference")
    actual = CALLS[name](TALL, backend="cpu")
    half = len(expected) // 2
    ends = np.concatenate([actual[:half], actual[-half:]])
    np.testing.assert_allclose(ends, expected, rtol=1e-3 * (expected.dtype == "f2"))
    assert actual[half:-half].view(np.uint8).max() == 0
