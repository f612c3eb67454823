"""Agreement with PyTorch, SciPy and finite differences, on NumPy inputs."""

from functools import partial
from random import Random

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from torch.nn import functional

import conv_ops as co

pytestmark = pytest.mark.usefixtures("on_each_backend")

close = partial(assert_allclose, rtol=1e-11, atol=1e-12)


def scenes(rank, count=12):
    """Yield an image and geometry within PyTorch's limits."""
    rng = Random(rank)
    for number in range(count):
        kernel = tuple(rng.randint(1, 4) for _ in range(rank))
        shape = (2, 3, *(rng.randint(7, 40 // rank) for _ in range(rank)))
        stride = tuple(rng.randint(1, 3) for _ in kernel)
        geometry = {"stride": stride, "padding": tuple(rng.randint(0, k // 2) for k in kernel)}
        dilation = tuple(rng.randint(1, 2) for _ in kernel)
        # Rounding makes ties.
        x = np.random.default_rng(number).standard_normal(shape).round(1)
        yield x, kernel, geometry, dilation, rng.random() < 0.5


def in_torch(function, x, *arguments, **options):
    """Return the function's results, an upstream gradient, and the gradient of x for it."""
    tensor = torch.tensor(x, requires_grad=True)
    results = function(tensor, *arguments, **options)
    values, *indices = results if isinstance(results, tuple) else (results,)
    grad = np.random.default_rng(0).standard_normal(values.shape)
    values.backward(torch.tensor(grad))
    return values.detach().numpy(), *(i.numpy() for i in indices), grad, tensor.grad.numpy()


def test_unfold_and_fold():
    for x, kernel, geometry, dilation, _ in scenes(2):
        want, grad, folded = in_torch(functional.unfold, x, kernel, dilation=dilation, **geometry)
        cols = co.im2col(x, kernel, dilation=dilation, **geometry)
        assert_array_equal(cols.reshape(want.shape), want)
        close(
            co.col2im(grad.reshape(cols.shape), x.shape[2:], dilation=dilation, **geometry), folded
        )


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_pool(rank):
    peer = getattr(functional, f"max_pool{rank}d")
    for x, kernel, geometry, dilation, ceil in scenes(rank):
        geometry["dilation"] = dilation
        want, want_indices, grad, want_grad = in_torch(
            peer, x, kernel, ceil_mode=ceil, return_indices=True, **geometry
        )
        geometry["rounding"] = "ceil" if ceil else "floor"
        values, indices = co.max_pool(x, kernel, return_indices=True, **geometry)
        assert_array_equal(values, want)
        assert_array_equal(indices, want_indices)
        close(co.max_pool_backward(grad, indices, x.shape[2:], kernel, **geometry), want_grad)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_unpool(rank):
    peer = getattr(functional, f"max_unpool{rank}d")
    for x, kernel, *_ in scenes(rank, 4):
        values, indices = co.max_pool(x, kernel, return_indices=True)
        want = peer(torch.tensor(values), torch.tensor(indices), kernel, output_size=x.shape[2:])
        assert_array_equal(co.max_unpool(values, indices, x.shape[2:]), want.numpy())


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("divisor", ["valid", "padded"])
def test_avg_pool(rank, divisor):
    peer = partial(getattr(functional, f"avg_pool{rank}d"), count_include_pad=divisor == "padded")
    for x, kernel, geometry, _, ceil in scenes(rank):
        want, grad, want_grad = in_torch(peer, x, kernel, ceil_mode=ceil, **geometry)
        geometry |= {"rounding": "ceil" if ceil else "floor", "divisor": divisor}
        close(co.avg_pool(x, kernel, **geometry), want)
        close(co.avg_pool_backward(grad, x.shape[2:], kernel, **geometry), want_grad)


@pytest.mark.parametrize("p", [1, 2, 3.5])
def test_lp_pool(p):
    # PyTorch takes no absolute value, so the two agree on positive data only.
    for x, kernel, geometry, *_ in scenes(2, 5):
        x, stride = abs(x) + 0.1, geometry["stride"]
        want, grad, want_grad = in_torch(functional.lp_pool2d, x, p, kernel, stride)
        close(co.lp_pool(x, kernel, p=p, stride=stride), want)
        close(co.lp_pool_backward(grad, x, kernel, p=p, stride=stride), want_grad)


@pytest.mark.parametrize("size", [(1,), (50,), (1, 1), (5, None), (7, 23), (3, 1, 4)])
def test_adaptive_pools(size):
    max_peer = getattr(functional, f"adaptive_max_pool{len(size)}d")
    avg_peer = getattr(functional, f"adaptive_avg_pool{len(size)}d")
    for x, *_ in scenes(len(size), 4):
        want, want_indices, grad, want_grad = in_torch(max_peer, x, size, return_indices=True)
        values, indices = co.adaptive_max_pool(x, size, return_indices=True)
        assert_array_equal(values, want)
        assert_array_equal(indices, want_indices)
        close(co.adaptive_max_pool_backward(grad, indices, x.shape[2:]), want_grad)
        want, grad, want_grad = in_torch(avg_peer, x, size)
        close(co.adaptive_avg_pool(x, size), want)
        close(co.adaptive_avg_pool_backward(grad, x.shape[2:]), want_grad)


def _by_indices(pool):
    def backward(grad, x, kernel, **geometry):
        indices = pool(x, kernel, return_indices=True, **geometry)[1]
        return co.max_pool_backward(grad, indices, x.shape, kernel, **geometry)

    return pool, backward


def _by_divisor(pool, divisor):
    def backward(grad, x, kernel, **geometry):
        return co.avg_pool_backward(grad, x.shape, kernel, divisor=divisor, **geometry)

    return pool, backward


GRADIENTS = {
    "max": _by_indices(co.max_pool),
    "min": _by_indices(co.min_pool),
    "sum": _by_divisor(co.sum_pool, 1),
    **{
        f"avg-{divisor}": _by_divisor(partial(co.avg_pool, divisor=divisor), divisor)
        for divisor in ("valid", "padded", "kernel", -3)
    },
    **{
        f"lp-{p}": (partial(co.lp_pool, p=p), partial(co.lp_pool_backward, p=p))
        for p in (0.5, 1, 2, 3.5, np.inf)
    },
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradient_matches_finite_differences(name):
    forward, backward = GRADIENTS[name]
    rng, kernel, step = np.random.default_rng(0), (3, 2), 1e-6
    geometry = {
        "stride": (2, 1),
        "dilation": (1, 2),
        "padding": ((1, 1), (-1, 1)),
        "rounding": "ceil",
    }
    # Distinct magnitudes, away from 0, keep every step clear of a kink.
    x = (rng.permutation(30) + 1.0).reshape(6, 5) * rng.choice([-0.1, 0.1], (6, 5))
    grad = rng.standard_normal(forward(x, kernel, **geometry).shape)
    nudges = step * np.eye(30).reshape(30, 6, 5)
    change = forward(x + nudges, kernel, **geometry) - forward(x - nudges, kernel, **geometry)
    slopes = (change * grad).sum((1, 2)).reshape(x.shape) / (2 * step)
    assert_allclose(backward(grad, x, kernel, **geometry), slopes, rtol=1e-6, atol=1e-6)


SCIPY_MODES = {
    "constant": "constant",
    "edge": "nearest",
    "reflect": "mirror",
    "symmetric": "reflect",
    "wrap": "wrap",
}


@pytest.mark.parametrize("pad_mode", SCIPY_MODES)
@pytest.mark.parametrize("kernel", [(5,), (3, 3), (7, 3), (15, 17), (3, 1, 5), (4, 2)])
def test_pad_mode_gives_scipys_filters(pad_mode, kernel):
    x = np.random.default_rng(0).standard_normal((9, 20, 37)[-len(kernel) :])
    value = 0.25 if pad_mode == "constant" else 0
    ours = {"stride": 1, "padding": "same_lower", "pad_mode": pad_mode, "pad_value": value}
    theirs = {"size": kernel, "mode": SCIPY_MODES[pad_mode], "cval": value}
    assert_array_equal(co.max_pool(x, kernel, **ours), ndimage.maximum_filter(x, **theirs))
    assert_array_equal(co.min_pool(x, kernel, **ours), ndimage.minimum_filter(x, **theirs))
    close(co.avg_pool(x, kernel, **ours), ndimage.uniform_filter(x, **theirs))
    # For an even count SciPy takes the upper of the middle two.
    if np.prod(kernel) % 2:
        assert_array_equal(co.median_pool(x, kernel, **ours), ndimage.median_filter(x, **theirs))
