"""Convolution's shapes, dtypes, array kinds, workspace and refusals."""

import os
import subprocess
import sys
import tracemalloc

import dask.array as da
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import conv_ops as co

RNG = np.random.default_rng(0)
X, WEIGHT, BIAS, GRAD = (
    RNG.normal(size=shape).astype("f4") for shape in [(2, 4, 6, 7), (6, 4, 3, 2), 6, (2, 6, 4, 6)]
)
RANK_8 = (np.ones((*[1] * 8, 2)), np.ones((*[1] * 9, 2)))


@pytest.mark.parametrize(
    ("x", "weight", "result"),
    [
        ("f4", "f4", "f4"),
        ("f4", "f8", "f8"),
        ("u1", "f4", "f4"),
        ("u1", "i1", "f4"),
        ("i8", "i8", "f8"),
        ("?", "?", "f4"),
        ("f2", "f2", "f2"),
        ("f4", "c8", "c8"),
    ],
)
def test_the_result_is_the_promoted_float(x, weight, result):
    y = co.conv(np.ones((1, 300, 5), x), np.ones((2, 300, 3), weight), np.ones(2))
    np.testing.assert_array_equal(y, np.full((1, 2, 3), 901, result), strict=True)


def test_batch_and_channel_axes_may_be_many_or_missing():
    y = co.conv(X, WEIGHT)
    np.testing.assert_allclose(co.conv(X[0], WEIGHT), y[0], atol=1e-5)
    np.testing.assert_allclose(co.conv(X[:, None], WEIGHT), y[:, None], atol=1e-5)
    plane = X[0, 0]
    assert co.conv(plane, WEIGHT[:1, :1]).shape == (4, 6)
    assert co.conv(plane, WEIGHT[:, :1]).shape == (6, 4, 6)
    shapes = [part.shape for part in co.conv_backward(GRAD[0], plane, WEIGHT[:, :1])]
    assert shapes == [(6, 7), (6, 1, 3, 2), (6,)]


def test_empty_sums_are_zero():
    assert co.conv(X[:0], WEIGHT).shape == (0, 6, 4, 6)
    assert co.conv(X, WEIGHT[:0]).shape == (2, 0, 4, 6)
    assert (co.conv(X[:, :0], WEIGHT[:, :0], BIAS) == BIAS[:, None, None]).all()
    assert (co.conv(X[:, :, :0], WEIGHT, BIAS, padding=2) == BIAS[:, None, None]).all()
    grad_x, grad_weight, grad_bias = co.conv_backward(GRAD[:0], X[:0], WEIGHT)
    assert grad_x.shape == (0, 4, 6, 7)
    np.testing.assert_array_equal(grad_weight, np.zeros_like(WEIGHT), strict=True)
    np.testing.assert_array_equal(grad_bias, np.zeros_like(BIAS), strict=True)


@pytest.mark.parametrize(
    ("options", "size"),
    [({}, (9, 12)), ({"padding": "same"}, (8, 12)), ({"spatial_shape": (10, 13)}, (10, 13))],
)
def test_the_size_of_a_transpose(options, size):
    assert co.conv_transpose(GRAD, WEIGHT, stride=2, **options).shape == (2, 4, *size)


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, "u1")[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize("weight", [WEIGHT, WEIGHT[:4, :1], WEIGHT[:, :, :1, :1]])
@pytest.mark.parametrize(
    "disguise",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        unaligned,
        lambda array: array.astype(">f4"),
        lambda array: array[::-1].copy()[::-1],
        lambda array: np.repeat(array, 2, -1)[..., ::2],
        lambda array: np.broadcast_to(array, array.shape),
    ],
)
def test_arrays_as_people_have_them(disguise, weight):
    def results(x, weight, bias, grad):
        groups = 4 // len(weight[0])
        return co.conv(x, weight, bias, groups=groups), *co.conv_backward(
            grad, x, weight, groups=groups
        )

    grad = co.conv(X, weight, groups=4 // weight.shape[1])
    arrays = (X, weight, BIAS[: len(weight)], grad)
    for found, expected in zip(results(*map(disguise, arrays)), results(*arrays), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("convert", [torch.from_numpy, jnp.asarray, da.from_array])
def test_backward_returns_the_kind_of_any_argument(convert):
    found = co.conv_backward(GRAD, convert(X), WEIGHT)
    for part, expected in zip(found, co.conv_backward(GRAD, X, WEIGHT), strict=True):
        assert type(part) is type(convert(X))
        np.testing.assert_allclose(np.asarray(part), expected, atol=1e-4)


def test_backward_compiles_and_agrees_with_jax():
    expected = jax.vjp(co.conv, *map(jnp.asarray, (X, WEIGHT, BIAS)))[1](GRAD)
    compiled = torch.compile(co.conv_backward, backend="eager", fullgraph=True)
    by_torch = compiled(*map(torch.from_numpy, (GRAD, X, WEIGHT)))
    for found in (jax.jit(co.conv_backward)(GRAD, X, WEIGHT), by_torch):
        for part, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(np.asarray(part), wanted, atol=1e-4)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_backward_checks_every_out_before_it_writes_one(convert):
    arrays = [convert(array.copy()) for array in (GRAD, X, WEIGHT)]
    out = tuple(convert(np.zeros_like(array)) for array in (X, WEIGHT, BIAS))
    mistakes = {
        r"out\[2\].* shape": (*out[:2], out[2][1:]),
        r"out\[0\].* overlaps": (arrays[1], *out[1:]),
        r"out\[2\].* overlaps": (*out[:2], out[1].reshape(-1)[:6]),
    }
    for message, wrong in mistakes.items():
        with pytest.raises(ValueError, match=message):
            co.conv_backward(*arrays, out=wrong)
    with pytest.raises(TypeError, match="has 3 results"):
        co.conv_backward(*arrays, out=out[:2])
    assert not any(array.any() for array in out)
    assert co.conv_backward(*arrays, out=out) is out
    np.testing.assert_allclose(out[2], GRAD.sum((0, 2, 3)), atol=1e-5)


def peak_bytes(function, *arrays, **options):
    tracemalloc.start()
    try:
        function(*arrays, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("shape", "dtype", "groups", "options"),
    [
        ((1, 4, 2100, 2100), "f4", 1, {}),
        ((1, 4, 2100, 2100), "u1", 4, {"pad_mode": "reflect"}),
        ((1, 4, 2100, 2100), "f4", 1, {"dilation": 1000}),
        ((1, 4, 2, 2_200_000), "f4", 1, {}),
        ((4400, 4, 32, 32), "f4", 1, {}),
    ],
)
def test_the_workspace_is_bounded(shape, dtype, groups, options):
    """Each image is over 64 MB as float32, and its columns are nine times that."""
    x, weight = np.ones(shape, dtype), np.ones((4, 4 // groups, 3, 3), "f4")
    y, options = np.empty(shape, "f4"), {"padding": "same", "groups": groups, **options}
    assert peak_bytes(co.conv, x, weight, out=y, **options) < 32e6
    out = (np.empty_like(y), np.empty_like(weight), np.empty(4, "f4"))
    assert peak_bytes(co.conv_backward, y, x, weight, out=out, **options) < 32e6


@pytest.mark.parametrize("last", [False, True])
def test_a_1x1_kernel_builds_no_columns(last):
    x = np.ones((2, 300, 300, 32) if last else (2, 32, 300, 300), "f4")
    weight = np.ones((1, 1, 32, 32) if last else (32, 32, 1, 1), "f4")
    out = np.empty_like(x)
    assert peak_bytes(co.conv, x, weight, channels_last=last, out=out) < 200_000
    assert peak_bytes(co.conv_transpose, x, weight, channels_last=last, out=out) < 200_000


COUNT_THREADS = """
import numpy as np, psutil, conv_ops as co
co.set_num_threads(2)
x, weight = np.ones((4, 32, 64, 64), "f4"), np.ones((32, 32, 3, 3), "f4")
x[0, 0] @ np.ones((64, 9999), "f4")
before = psutil.Process().num_threads()
co.conv_backward(co.conv(x, weight), x, weight)
print(psutil.Process().num_threads() - before)
co.im2col(x, 3)
print(psutil.Process().num_threads() - before)
"""


def test_no_second_thread_pool_competes_with_blas():
    # On this instruction set, dense layers are left to BLAS.
    environment = os.environ | {"CONV_OPS_ISA": "baseline"}
    counts = subprocess.check_output([sys.executable, "-c", COUNT_THREADS], env=environment)
    assert counts.split() == [b"0", b"1"]


@pytest.mark.parametrize(
    ("function", "arrays", "options", "error", "message"),
    [
        (co.conv, (X, WEIGHT[0, 0]), {}, ValueError, r"weight has shape \(3, 2\)"),
        (co.conv, (X, WEIGHT[:, :, :0]), {}, ValueError, "at least one tap"),
        (co.conv, (X, WEIGHT[:, :3]), {}, ValueError, "has 4 channels.* takes 3"),
        (co.conv, (X, WEIGHT[:, :1]), {"groups": 4}, ValueError, "groups=4 does not divide"),
        (co.conv, (X, WEIGHT), {"groups": 0}, ValueError, "groups=0"),
        (co.conv, (X, WEIGHT), {"channels_last": True}, ValueError, r"\(\*kernel, in / groups"),
        (co.conv, (X, WEIGHT), {"dilation": 3}, ValueError, "no window fits"),
        (co.conv, (X, WEIGHT), {"pad_mode": "zeros"}, ValueError, "pad_mode='zeros'"),
        (co.conv, RANK_8, {"groups": 2, "channels_last": True}, ValueError, "at most 7"),
        (co.conv, (X[0, 0, 0], WEIGHT), {}, ValueError, "too few axes"),
        (co.conv, (np.ones((40, 40, 3)), WEIGHT), {}, ValueError, "colour photograph"),
        (co.conv, (X, WEIGHT.astype(str)), {}, TypeError, "weight has dtype"),
        (co.conv, (X, WEIGHT, BIAS[:4]), {}, ValueError, r"bias has shape \(4,\)"),
        (co.conv, (X, WEIGHT, BIAS * 1j), {}, TypeError, "pass a real bias"),
        (co.conv, (np.ma.masked_less(X, 0), WEIGHT), {}, ValueError, "masked cells"),
        (co.conv_transpose, (X, WEIGHT), {}, ValueError, "has 4 channels.* takes 6"),
        (co.conv_transpose, (GRAD, WEIGHT, BIAS), {}, ValueError, r"in shape \(4,\)"),
        (co.conv_transpose, (GRAD[:, :, :0], WEIGHT), {}, ValueError, "empty spatial axis"),
        (co.conv_transpose, (GRAD, WEIGHT), {"spatial_shape": 7}, TypeError, "not a sequence"),
        (co.conv_transpose, (GRAD, WEIGHT), {"spatial_shape": (7, 7)}, ValueError, "windows"),
        (co.conv_transpose, (GRAD, WEIGHT), {"spatial_shape": X.shape}, ValueError, "4 entries"),
        (co.conv_backward, (GRAD, X, WEIGHT), {"padding": 1}, ValueError, "grad has shape"),
    ],
)
def test_mistakes_are_named(function, arrays, options, error, message):
    with pytest.raises(error, match=message):
        function(*arrays, **options)
