"""Identities that hold whatever the geometry."""

import math
from itertools import permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import conv_ops as co
from conv_ops import testing

from . import oracle

LAYOUTS = ["".join(order) for order in permutations("ncko")]
PAD_MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]


def scenes(count, **keywords):
    """Yield an image's shape, a kernel and geometry keywords."""
    for case in testing.cases(11, count, functions=["lp_pool_backward"], **keywords):
        geometry = {name: value for name, value in case.options.items() if name != "p"}
        yield case.arguments[1].shape, case.arguments[2], geometry


def spatial(shape, kernel, geometry):
    return shape[: len(shape) - geometry["channels_last"]][-len(kernel) :]


def whole_numbers(shape, dtype=np.float64):
    """Return values whose sums and products are exact."""
    return np.random.default_rng(math.prod(shape)).integers(-9, 10, shape).astype(dtype)


@pytest.mark.parametrize("pad_mode", PAD_MODES)
@pytest.mark.parametrize("channels_last", [False, True])
def test_col2im_is_the_adjoint_in_every_layout(pad_mode, channels_last, backend):
    x = whole_numbers((2, 5, 7, 6))
    size = x.shape[1:3] if channels_last else x.shape[2:]
    options = {
        "stride": (2, 1),
        "dilation": (1, 2),
        "padding": ((9, 2), (-1, 3)),
        "rounding": "ceil",
    }
    options |= {"pad_mode": pad_mode, "channels_last": channels_last, "backend": backend}
    for layout in LAYOUTS:
        cols = co.im2col(x, (3, 2), layout=layout, **options)
        y = whole_numbers(cols.shape)
        assert cols.flags.c_contiguous
        assert np.vdot(cols, y) == np.vdot(x, co.col2im(y, size, layout=layout, **options)), layout


def test_avg_backward_is_the_adjoint(backend):
    for (shape, kernel, geometry), divisor in product(scenes(40), ["kernel", 1]):
        x, options = whole_numbers(shape), {**geometry, "divisor": divisor, "backend": backend}
        pooled = co.avg_pool(x, kernel, **options)
        grad = whole_numbers(pooled.shape)
        back = co.avg_pool_backward(grad, spatial(shape, kernel, geometry), kernel, **options)
        assert_allclose(np.vdot(pooled, grad), np.vdot(x, back), rtol=1e-10, atol=1e-8)


def test_col2im_mean_inverts_im2col_on_covered_cells(backend):
    for shape, kernel, geometry in scenes(60):
        x, size = whole_numbers(shape), spatial(shape, kernel, geometry)
        cols = co.im2col(x, kernel, **geometry, backend=backend)
        covered = co.col2im(np.ones_like(cols), size, **geometry, backend=backend) > 0
        for merge in (
            {"reduce": "mean"},
            {"reduce": "mean", "weights": abs(whole_numbers(kernel)) + 1},
            {"reduce": "max"},
        ):
            back = co.col2im(cols, size, **merge, **geometry, backend=backend)
            assert_allclose(back, x * covered, rtol=1e-13)


def test_min_mirrors_max(backend):
    for shape, kernel, geometry in scenes(60):
        x, options = whole_numbers(shape, np.float32), {**geometry, "backend": backend}
        high, high_at = co.max_pool(x, kernel, return_indices=True, **options)
        low, low_at = co.min_pool(-x, kernel, return_indices=True, **options)
        assert_array_equal(low, -high)
        assert_array_equal(low_at, high_at)
        assert_array_equal(co.max_pool(x, kernel, **options), high)


def test_the_value_is_the_cell_that_the_index_names(backend):
    x = np.random.default_rng(0).choice(np.float32([0.0, -0.0]), (3, 200))
    for pool in (co.max_pool, co.min_pool):
        values, indices = pool(x, (3,), stride=2, return_indices=True, backend=backend)
        assert values.tobytes() == np.take_along_axis(x, indices, 1).tobytes()


@pytest.mark.parametrize("pool", [co.avg_pool, co.sum_pool, co.max_pool, co.lp_pool])
def test_a_bad_value_stays_within_its_windows(pool, backend):
    x = np.random.default_rng(0).random((70, 150), np.float32)
    clean = pool(x, 21, stride=1, backend=backend)
    for bad in (np.nan, np.inf, 1e30):
        x[30, 40] = bad
        untouched = np.ones(clean.shape, bool)
        untouched[10:31, 20:41] = False
        spoiled = pool(x, 21, stride=1, backend=backend)
        assert_allclose(spoiled[untouched], clean[untouched], rtol=2e-6)
        assert not (spoiled[~untouched] < 1e20).any()


@pytest.mark.parametrize("shape", [(1, 1, 1, 2**20), (1, 1, 2**20, 1), (1, 1, 1024, 1024)])
@pytest.mark.parametrize("channels_last", [False, True])
def test_a_long_float32_sum_is_as_accurate_as_a_pairwise_one(shape, channels_last, backend):
    x = np.full((*shape[1:], 2) if channels_last else shape, 0.1, np.float32)
    mean = co.adaptive_avg_pool(x, 1, channels_last=channels_last, backend=backend)
    assert_allclose(mean, 0.1, rtol=2e-6)


def test_a_window_far_larger_than_the_data_costs_no_more(backend):
    x, huge = np.float32([[1, 5, 3]]), 2**40
    options = {"padding": huge // 2, "backend": backend}
    for pool, answer in [
        (co.max_pool, 5),
        (co.avg_pool, 3),
        (co.median_pool, 3),
        (co.mode_pool, 1),
    ]:
        assert pool(x, (huge + 1, huge + 3), **options).tolist() == [[answer]]
    assert co.avg_pool_backward([[3.0]], (1, 3), (huge + 1, huge + 3), **options).tolist() == [
        [1] * 3
    ]


@pytest.mark.parametrize("far", [2**24, 2**30, 2**32 + 1, 2**58])
def test_an_empty_window_far_past_the_data_has_no_index(far, backend):
    geometry = {"stride": (far, 1), "padding": ((0, far), 0), "backend": backend}
    values, indices = co.min_pool(np.uint8([[3, 1, 2]]), (1, 2), return_indices=True, **geometry)
    assert (values.tolist(), indices.tolist()) == ([[1, 1], [255, 255]], [[1, 1], [-1, -1]])


def test_lp_does_not_overflow_when_its_result_fits(backend):
    assert_allclose(co.lp_pool([3e300, 4e300], 2, backend=backend), 5e300)
    assert_allclose(co.lp_pool(np.float32([3, 4]), 2, p=500, backend=backend), 4)
    assert_allclose(
        co.lp_pool([1e-300] * 4, 4, p=0.001, backend=backend), 1e-300 * 2**1000 * 2**1000
    )


SIZE_RULES = list(
    product(
        range(1, 5),
        range(1, 4),
        range(1, 3),
        [(0, 0), (1, 1), (3, 0), (0, 4), (-1, 2), (2, -2), "valid", "same", "same_lower"],
        ["floor", "ceil", "cover_all"],
    )
)


def test_size_functions_follow_the_table():
    for kernel, stride, dilation, padding, rounding in SIZE_RULES:
        options = {"stride": stride, "dilation": dilation, "rounding": rounding}
        options["padding"] = padding if isinstance(padding, str) else (padding,)
        smallest = {}
        for n in range(1, 12):
            count = oracle.size_rule(n, kernel, stride, dilation, padding, rounding)[0]
            if count < 1:
                with pytest.raises(ValueError, match="no window fits"):
                    co.output_size(n, kernel, **options)
            else:
                assert co.output_size(n, kernel, **options) == count
                smallest.setdefault(count, n)
        for count, n in list(smallest.items())[:3]:
            assert co.input_size(count, kernel, **options) == n


def test_size_functions_keep_the_kind_of_their_argument():
    assert co.output_size((5, 5), 3) == (3, 3)
    assert co.output_size(np.array([5, 7]), [3, 2]) == (3, 6)
    assert type(co.output_size(5, np.int64(3))) is int
    assert co.output_size(5, np.int64(3)) == 3
    assert co.input_size([3], 3) == (5,)


def test_empty_windows_are_found_exactly():
    for n, kernel, stride, dilation, before, after in product(
        range(4), (2, 3), range(1, 4), range(1, 7), range(-1, 8), (-1, 0, 4, 7)
    ):
        count = oracle.size_rule(n, kernel, stride, dilation, (before, after), "cover_all")[0]
        axis = co.Axis(n, count, kernel, stride, dilation, before, after)
        for rule in ("valid", "padded") if count > 0 else ():
            assert axis.has_empty_window(rule) == (not axis.divisors(rule).all()), (axis, rule)
