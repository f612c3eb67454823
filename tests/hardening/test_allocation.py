"""Large results have an allocator of their own, and must still behave as any array does."""

import numpy as np
import pytest

import conv_ops as co
from conv_ops import _allocation

MEBI = 2**20
BYTE = np.dtype(np.uint8)


@pytest.mark.parametrize("old", [MEBI, 40 * MEBI])
@pytest.mark.parametrize("new", [0, 5, 2 * MEBI, 36 * MEBI, 48 * MEBI])
def test_resize_keeps_the_values_and_zeroes_the_rest(old, new):
    _allocation.empty((new,), BYTE).fill(255)
    values = np.resize(np.arange(251, dtype=BYTE), old)
    array = _allocation.empty((old,), BYTE)
    array[:] = values
    assert array.flags.owndata and array.ctypes.data % 64 == 0
    array.resize(new, refcheck=False)
    assert np.array_equal(array[:old], values[:new])
    assert not array[old:].any()


def test_a_freed_block_serves_one_later_result_and_no_more():
    x = np.ones((3000, 3000), np.float32)
    first = co.sum_pool(x, 1)
    address, view = first.ctypes.data, first[5]
    del first
    assert co.sum_pool(x * 2, 1).ctypes.data != address
    assert (view == 1).all()
    del view
    second, third = co.sum_pool(x * 3, 1), co.sum_pool(x * 4, 1)
    assert second.ctypes.data == address != third.ctypes.data
    assert (second == 3).all() and (third == 4).all()


def test_a_kept_block_is_not_given_to_a_larger_or_far_smaller_result():
    for size in (64 * MEBI + 1, 33 * MEBI):
        _allocation.empty((64 * MEBI,), BYTE).fill(7)
        array = _allocation.empty((size,), BYTE)
        assert array[-2] != 7 or array[MEBI] != 7
        array.fill(1)
        del array


def test_a_reused_block_leaves_no_trace_where_no_window_reaches():
    _allocation.empty((3000, 3000), np.dtype(np.float32)).fill(np.nan)
    image = co.col2im(np.ones((1, 1, 2, 2), np.float32), (3000, 3000), stride=2000)
    assert image.sum() == 4
