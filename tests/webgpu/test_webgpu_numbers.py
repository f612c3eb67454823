"""The values that WGSL's own arithmetic and conversions would get wrong."""

import ml_dtypes
import numpy as np
import pytest

import conv_ops as co
from conv_ops.testing import Case, Sample, check_case

HALVES = [np.float16, ml_dtypes.bfloat16]
NAN, INF = np.nan, np.inf


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("half", HALVES)
def test_every_half_value_survives_a_max_pool(half):
    x = np.arange(2**16, dtype=np.uint16).view(half)
    result = co.max_pool(x, 1, backend="webgpu")
    nan = np.isnan(x.astype(np.float32))
    np.testing.assert_array_equal(np.isnan(result.astype(np.float32)), nan)
    np.testing.assert_array_equal(result.view(np.uint16)[~nan], x.view(np.uint16)[~nan])


@pytest.mark.parametrize("half", HALVES)
def test_half_results_round_to_nearest_even(half):
    exact = np.arange(0x7C00 if half is np.float16 else 0x7F80, dtype=np.uint16).view(half)
    exact = exact.astype(np.float64)
    exact = np.append(exact, 2 * exact[-1] - exact[-2])
    ties = ((exact[:-1] + exact[1:]) / 2).astype(np.float32)
    x = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, INF), floats(1e-20, 3e38)])
    x = x[x >= np.finfo(np.float32).smallest_normal]
    x = np.concatenate([x, -x])
    with np.errstate(over="ignore"):
        want = x.astype(half)
    result = co.sum_pool(x, 1, dtype=half, backend="webgpu")
    np.testing.assert_array_equal(result.view(np.uint16), want.view(np.uint16))


def test_subnormals_keep_their_order_and_value():
    x = floats(1e-45, 3e-45, -1e-40, -2e-40, 0, 1e-44)
    values, indices = co.max_pool(x, 2, return_indices=True, backend="webgpu")
    assert indices.tolist() == [1, 2, 5]
    assert values.tobytes() == x[indices].tobytes()


def test_zeros_tie_and_the_first_wins():
    for pool in (co.max_pool, co.min_pool):
        _, indices = pool(floats(-0.0, 0, 0, -0.0), 2, return_indices=True, backend="webgpu")
        assert indices.tolist() == [0, 2]


@pytest.mark.parametrize("bits", [0x7FC00000, 0xFFC00000, 0x7F800001, 0xFFFFFFFF])
@pytest.mark.parametrize("pool", [co.max_pool, co.min_pool, co.avg_pool, co.sum_pool, co.lp_pool])
def test_any_nan_marks_its_window_alone(pool, bits):
    x = floats(0, 1, 2, 0, 0, 0)
    x.view(np.uint32)[[0, 3]] = bits
    np.testing.assert_array_equal(pool(x, 2, backend="webgpu"), [NAN, NAN, 0])
    np.testing.assert_array_equal(pool(x, 2, nan_policy="omit", backend="webgpu"), [1, 2, 0])


@pytest.mark.parametrize(
    ("values", "p", "norm"),
    [
        ([2e38, 2e38], 2, 2e38 * 2**0.5),
        ([2e38, 1e38], 3, 1e38 * 9 ** (1 / 3)),
        ([3e-30, 4e-30], 2, 5e-30),
        ([1e-30, 1e-30, 1e-30], 0.01, 1e-30 * 3.0**100),
        ([1e30, 1e-30], 0.05, 1e30 * 1.001**20),
        ([5, 4, 5], 1000, 5 * 2**0.001),
        ([5, 4, 5], 1e300, 5),
        ([1, 1], 1e-300, INF),
        ([0, 7], 1e-300, 7),
        ([INF, 1], 0.5, INF),
    ],
)
def test_norms_neither_overflow_nor_vanish(values, p, norm):
    result = co.lp_pool(floats(*values), len(values), p=p, backend="webgpu")
    np.testing.assert_allclose(result, [norm], rtol=1e-4)


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, INF])
def test_norm_gradients_of_special_values(p):
    x = Sample((2, 3, 40), "float32", "special", seed=3)
    grad = Sample((2, 3, 19), "float32")
    check_case(Case("lp_pool_backward", grad, x, (3,), stride=2, p=p), "webgpu")


def test_a_long_sum_is_accurate():
    x = np.full(3_000_000, 0.1, np.float32)
    total = co.sum_pool(x, x.size, backend="webgpu")
    np.testing.assert_allclose(total, x.sum(dtype=np.float64), rtol=3e-6)


def test_gradients_repeat_bit_for_bit(rng):
    grad = rng.standard_normal((2, 3, 40, 40), np.float32)
    first, second = (
        co.avg_pool_backward(grad, (60, 60), 21, stride=1, backend="webgpu") for _ in range(2)
    )
    assert first.tobytes() == second.tobytes()
