"""What a masked array means to each function. Their values are checked against the oracle."""

import numpy as np
import pytest
from numpy import ma

import conv_ops as co

pytestmark = pytest.mark.usefixtures("on_each_backend")


@pytest.fixture
def x():
    return ma.masked_equal([2.0, -999, 4, 6, -999, -999], -999)


def test_masked_cells_are_skipped_and_the_input_is_left_alone(x):
    means = co.avg_pool(x, 2)
    assert means.tolist() == [2, 5, None]
    assert means.fill_value == -999
    assert x.data.tolist() == [2, -999, 4, 6, -999, -999]
    assert not np.shares_memory(co.im2col(x, 1).mask, x.mask)


def test_a_masked_cell_never_wins_a_tie():
    x = ma.array(np.uint8([0, 0, 0, 0]), mask=[1, 0, 1, 1])
    values, indices = co.max_pool(x, 2, return_indices=True)
    assert type(indices) is np.ndarray
    assert (values.tolist(), indices.tolist()) == ([0, None], [1, -1])


def test_a_masked_nan_is_not_a_nan():
    x = ma.array([np.nan, 1, np.nan, 2], mask=[1, 0, 0, 1])
    for pool in (co.max_pool, co.avg_pool, co.median_pool):
        for nan_policy in ("propagate", "omit"):
            result = pool(x, 2, nan_policy=nan_policy)
            np.testing.assert_array_equal(result.filled(7), [1, np.nan])


def test_round_trips_keep_the_mask(x):
    assert co.col2im(co.im2col(x, 3), (6,), reduce="mean").tolist() == x.tolist()
    values, indices = co.max_pool(x, 2, return_indices=True)
    assert co.max_unpool(values, indices, (6,)).tolist() == [2, 0, 0, 6, 0, 0]


def test_iter_im2col_carries_the_mask(x):
    options = {"padding": 2, "pad_mode": "wrap"}
    for index, block in co.iter_im2col(x, 2, max_bytes=32, **options):
        assert block.tolist() == co.im2col(x, 2, **options)[index].tolist()


def test_an_array_with_no_mask_gives_a_masked_array():
    assert co.max_pool(ma.array([1, 2]), 2).mask.tolist() == [False]
    assert co.max_pool(ma.array([1, 2]), 2, padding=2).tolist() == [None, 2, None]
    assert co.avg_pool_backward(ma.array([2.0]), (2,), 2).tolist() == [1, 1]


def test_any_layout_of_data_and_mask():
    rng = np.random.default_rng(0)
    image = ma.array(rng.integers(9, size=(2, 6, 8, 3)), mask=rng.random((2, 6, 8, 3)) < 0.5)
    for pool in (co.max_pool, co.avg_pool, co.median_pool, co.im2col):
        view = image.astype(">i4").transpose(0, 3, 1, 2)
        dense = ma.array(view.data.astype("i4", order="C"), mask=view.mask.copy("C"))
        assert pool(view, 2).tolist() == pool(dense, 2).tolist()
    assert co.avg_pool(image[:0], 2, dtype="int8").shape == (0, 6, 4, 1)


def test_im2col_carries_the_mask_of_each_field():
    records = ma.array([(1, 2.0), (3, 4.0)], "i2,f8", mask=[(0, 1), (0, 0)])
    assert co.im2col(records, 1, padding=((0, 1),)).tolist() == [[(1, None), (3, 4), (0, 0)]]


def test_no_function_drops_a_mask(x):
    indices = np.arange(6)
    for name, call in [
        ("grad", lambda: co.avg_pool_backward(x, (6,), 1)),
        ("grad", lambda: co.adaptive_avg_pool_backward(x, (6,))),
        ("grad", lambda: co.max_pool_backward(x, indices, (6,), 1)),
        ("grad", lambda: co.adaptive_max_pool_backward(x, indices, (6,))),
        ("x", lambda: co.lp_pool_backward(x.data, x, 1)),
        ("x", lambda: co.conv(x, np.ones((1, 1, 2)))),
        ("x or grad", lambda: co.conv_transpose(x, np.ones((1, 1, 2)))),
        ("weight", lambda: co.conv(x.data, x.reshape(1, 1, 6))),
        ("indices", lambda: co.max_unpool(x.data, ma.array(indices, mask=x.mask), (6,))),
        ("weights", lambda: co.col2im(np.ones((6, 1)), (6,), reduce="mean", weights=x)),
    ]:
        with pytest.raises(ValueError, match=rf"{name} has masked cells.*\.filled"):
            call()
    for nested in ([x, x], [1.0, ma.masked]):
        with pytest.raises(TypeError, match="mask would be lost"):
            co.max_pool(nested, 1)


@pytest.mark.parametrize("make", [ma.masked_all, lambda n: ma.masked_all(2 * n)[::2]])
def test_out_takes_values_and_mask(x, make):
    out, indices = make(3), np.zeros(3, np.int64)
    assert co.max_pool(x, 2, return_indices=True, out=(out, indices))[0] is out
    assert (out.tolist(), indices.tolist()) == ([2, 6, None], [0, 3, -1])


def test_out_may_be_part_of_a_larger_masked_array(x):
    whole = ma.masked_all((2, 3))
    co.sum_pool(x, 2, out=whole[1])
    assert whole.tolist() == [[None] * 3, [2, 10, None]]


def test_an_out_that_cannot_take_the_mask_is_refused(x):
    for out, error, message in [
        (np.zeros(3), TypeError, "mask would be lost"),
        (ma.array(np.zeros(3), mask=False, hard_mask=True), ValueError, "hard or read-only"),
        (ma.zeros((2, 3))[0], TypeError, "mask would be lost"),
        (ma.array(np.zeros(3), mask=x.mask[:3]), ValueError, "overlaps"),
        (ma.array(np.zeros(3, np.float32), mask=False), ValueError, "dtype float64"),
    ]:
        with pytest.raises(error, match=message):
            co.avg_pool(x, 2, out=out)
        assert not np.asarray(out).any()
    with pytest.raises(ValueError, match="overlaps"):
        co.avg_pool(x, 2, out=x[3:])
