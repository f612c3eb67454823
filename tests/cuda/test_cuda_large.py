"""Arrays of more than 2**31 elements.

The emulator runs only the first and last blocks of each grid, on memory that is mapped lazily.
"""

import mmap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import conv_ops as co

from . import stand_in

SIZE = 2**31 + 2**20
TAIL = np.random.default_rng(0).integers(1, 255, 64, np.uint8)


@pytest.fixture
def ending_in(cp, monkeypatch):
    """Makes a long array that is zero but for its last values."""
    if cp is stand_in.cupy:

        def lazily(size):
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
            return stand_in.Pointer(np.frombuffer(mmap.mmap(-1, size, flags), np.uint8), 0)

        monkeypatch.setattr(cp.cuda, "alloc", lazily)
        monkeypatch.setattr(stand_in.state.emulator, "outer_blocks", 2)
    elif cp.cuda.runtime.memGetInfo()[0] < 5 * SIZE:
        pytest.skip("needs a GPU with 11 GB free")

    def make(tail, size=SIZE):
        array = cp.zeros(size, tail.dtype)
        array[-tail.size :] = cp.asarray(tail)
        return array

    return make


def test_a_result_past_the_limit_from_an_input_below_it(ending_in):
    x = ending_in(TAIL, SIZE // 2)
    for layout in ("ncko", "ncok"):
        result = co.im2col(x, 2, layout=layout).reshape(-1)[-32:].get()
        assert_array_equal(result, co.im2col(TAIL, 2, layout=layout).reshape(-1)[-32:])


def test_col2im(ending_in):
    image = co.col2im(ending_in(TAIL).reshape(2, -1), (SIZE,), stride=2, reduce="max")
    assert_array_equal(image[-128:].get()[1::2], TAIL)


def test_an_index_past_the_limit(ending_in):
    values, indices = co.max_pool(ending_in(TAIL), 32, return_indices=True)
    expected = co.max_pool(TAIL, 32, return_indices=True)
    assert_array_equal(values[-2:].get(), expected[0])
    assert_array_equal(indices[-2:].get(), expected[1] + SIZE - TAIL.size)


def test_a_gradient(ending_in):
    grad = TAIL.astype(np.float16)
    image = co.avg_pool_backward(ending_in(grad, SIZE // 8), (SIZE,), 8)
    assert_array_equal(image[-512:].get(), co.avg_pool_backward(grad, (512,), 8))


@pytest.mark.parametrize("pool", [co.min_pool, co.median_pool, co.adaptive_max_pool])
def test_many_planes(ending_in, pool):
    size = (3,) if pool is co.adaptive_max_pool else (4,)
    result = pool(ending_in(TAIL).reshape(-1, 1, 8), size)[-8:].get()
    assert_array_equal(result, pool(TAIL.reshape(-1, 1, 8), size))
