"""lp pools and their gradients: the accuracy of vector powers, and the seams between bands."""

from decimal import Decimal

import numpy as np
import pytest

import conv_ops as co

GEOMETRIES = [
    ((7, 30, 17, 19), (2, 2), {}),
    ((300, 210), (3, 3), {"stride": 1, "padding": 1}),
    ((2, 150, 60, 5), (3, 2), {"stride": 2, "padding": 2, "channels_last": True}),
    ((400, 190), (3, 3), {"stride": (5, 2), "dilation": (2, 1), "padding": ((-90, 40), (0, 1))}),
    ((1, 1, 70001), (4,), {"stride": 3, "rounding": "ceil", "padding": ((5, -30000),)}),
    ((70, 20, 25), (2, 3, 2), {"stride": (3, 1, 2)}),
]


@pytest.mark.parametrize("p", [0.3, 1.5, 3, 7.25])
def test_float64_keeps_its_digits_at_every_scale(p):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.5, 2, (200, 2)) * 2.0 ** np.linspace(-1020, 1015, 200)[:, None]
    power = Decimal(p)
    exact = [float((Decimal(a) ** power + Decimal(b) ** power) ** (1 / power)) for a, b in x]
    actual = co.lp_pool(x.ravel(), 2, p=p, backend="cpu")
    np.testing.assert_allclose(actual, exact, rtol=1e-15 * max(1, 1 / p))


@pytest.mark.parametrize("p", [1e-300, 1e-9, 1e300])
def test_a_lone_value_is_its_own_norm(p, backend):
    assert co.lp_pool(np.array([0.0, 7.0]), 2, p=p, backend=backend) == 7


def test_a_small_p_neither_loses_a_tiny_cell_nor_overflows_early(backend):
    apart = co.lp_pool(np.array([1e-300, 1e100]), 2, p=0.005, backend=backend)
    np.testing.assert_allclose(apart, 1e100 * 1.01**200, rtol=1e-12)
    tiny = co.lp_pool(np.full(2, 2.0**-1000), 2, p=1 / 1024, backend=backend)
    np.testing.assert_allclose(tiny, 2.0**24, rtol=1e-12)


@pytest.mark.parametrize("p", [0.5, 1, 2, 2.5, 3])
@pytest.mark.parametrize(("shape", "kernel", "options"), GEOMETRIES)
def test_large_inputs_agree_with_the_reference(shape, kernel, options, p):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape) * (rng.random(shape) < 0.7)
    y = co.lp_pool(x, kernel, p=p, backend="reference", **options)
    grad = rng.uniform(0.5, 1, y.shape)
    slopes = co.lp_pool_backward(grad, x, kernel, p=p, backend="reference", **options)
    for dtype, rtol in ((np.float32, 1e-6), (np.float64, 1e-14)):
        narrow, keywords = x.astype(dtype), {"p": p, "backend": "cpu", **options}
        np.testing.assert_allclose(co.lp_pool(narrow, kernel, **keywords), y, rtol=rtol)
        actual = co.lp_pool_backward(grad.astype(dtype), narrow, kernel, **keywords)
        np.testing.assert_allclose(actual, slopes, rtol=rtol)


@pytest.mark.parametrize("odd", [np.nan, np.inf, 1e300, 1e-300])
def test_one_extreme_cell_disturbs_only_its_own_windows(odd):
    x = np.random.default_rng(0).standard_normal((301, 200))
    x[150, 7] = x[300, 9] = odd
    grad = np.ones((150, 100))
    expected = co.lp_pool_backward(grad, x, 2, p=3, backend="reference")
    actual = co.lp_pool_backward(grad, x, 2, p=3, backend="cpu")
    np.testing.assert_allclose(actual, expected, rtol=1e-14)


@pytest.mark.parametrize("p", [0.3, 2, 2.5, 7])
@pytest.mark.parametrize("scale", [1e-42, 1e-30, 1e-17, 1e-5, 1e5, 1e17, 1e33])
def test_float32_powers_may_leave_its_range_in_one_corner(scale, p):
    x = np.random.default_rng(0).uniform(1, 2, (400, 400)).astype(np.float32)
    x[-2:, -2:] *= np.float32(scale)
    grad = np.ones((200, 200), np.float32)
    for function, arrays in ((co.lp_pool, [x]), (co.lp_pool_backward, [grad, x])):
        expected = function(*arrays, 2, p=p, backend="reference")
        actual = function(*arrays, 2, p=p, backend="cpu")
        np.testing.assert_allclose(actual, expected, rtol=3e-6, atol=2e-45)
