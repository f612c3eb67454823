"""The public functions on CuPy arrays."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import conv_ops as co
from conv_ops_cuda import CudaBackend

IMAGE = np.random.default_rng(0).standard_normal((2, 8, 12, 16)).astype(np.float32)
WEIGHT = IMAGE[:, :4, :3, :3].repeat(2, axis=0).copy()


def indices_of(x):
    return co.max_pool(x, 2, return_indices=True)[1]


CALLS = {
    "im2col": lambda x: co.im2col(x, 3, padding="same", pad_mode="reflect"),
    "col2im": lambda x: co.col2im(co.im2col(x, 2), (12, 16), reduce="mean", weights=[[1, 2]] * 2),
    "iter_im2col": lambda x: list(co.iter_im2col(x, 3, max_bytes=9000, padding=1))[1][1],
    "max_pool": lambda x: co.max_pool(x, 3, stride=2, padding=1),
    "min_pool": lambda x: co.min_pool(x, 3, padding=1, pad_mode="wrap"),
    "avg_pool": lambda x: co.avg_pool(x * 9, 2, dtype="int8"),
    "sum_pool": lambda x: co.sum_pool(x * (1 + 2j), 2),
    "lp_pool": lambda x: co.lp_pool(x, 2, p=3),
    "median_pool": lambda x: co.median_pool(x, 9, stride=2),
    "mode_pool": lambda x: co.mode_pool(x > 0, 3),
    "adaptive_max_pool": lambda x: co.adaptive_max_pool(x, 5),
    "adaptive_avg_pool": lambda x: co.adaptive_avg_pool(x, 1),
    "max_pool_backward": lambda x: co.max_pool_backward(x[..., :6, :8], indices_of(x), (12, 16), 2),
    "avg_pool_backward": lambda x: co.avg_pool_backward(x, (24, 32), 2),
    "lp_pool_backward": lambda x: co.lp_pool_backward(x[..., :6, :8], x, 2),
    "adaptive_max_pool_backward": lambda x: co.adaptive_max_pool_backward(
        x[..., :6, :8], indices_of(x), (12, 16)
    ),
    "adaptive_avg_pool_backward": lambda x: co.adaptive_avg_pool_backward(x, (17, 19)),
    "max_unpool": lambda x: co.max_unpool(x[..., :6, :8], indices_of(x), (12, 16)),
    "conv": lambda x: co.conv(x, WEIGHT, [1.0, 2.0, 3.0, 4.0], groups=2),
    "conv_transpose": lambda x: co.conv_transpose(x[:, :4], WEIGHT, stride=2),
    "conv_backward": lambda x: co.conv_backward(x[:, :4, 2:, 2:], x, WEIGHT, groups=2)[1],
    "map_tiles": lambda x: co.map_tiles(lambda tiles: 2 * tiles, x, (8, 20), overlap=2),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_cupy_array_comes_back_as_one(cp, name):
    result, expected = CALLS[name](cp.asarray(IMAGE)), CALLS[name](IMAGE)
    assert isinstance(result, cp.ndarray) and result.dtype == expected.dtype
    assert_allclose(result.get(), expected, rtol=1e-5, atol=1e-4)


def test_every_function_that_takes_an_array_is_tried():
    takes_array = {n for n in co.__all__ if any(w in n for w in ("pool", "col", "conv", "tiles"))}
    assert takes_array == set(CALLS)


def test_host_data_goes_there_and_back(cp):
    result = co.max_pool(IMAGE, 2, backend="cuda")
    assert type(result) is np.ndarray
    assert_array_equal(result, co.max_pool(IMAGE, 2))


@pytest.mark.parametrize("dtype", ["U3", "S7", "M8[s]", "i2,f8", "complex128", ">f4", "V40"])
def test_im2col_takes_dtypes_that_cupy_cannot_compute_with(cp, dtype):
    size = 3 * 20 * np.dtype(dtype).itemsize
    x = np.frombuffer(np.random.default_rng(0).bytes(size), dtype).reshape(3, 20)
    result, expected = (
        co.im2col(x, (3,), padding=1, backend=name) for name in ("cuda", "reference")
    )
    assert result.dtype == expected.dtype and result.tobytes() == expected.tobytes()


def test_a_masked_array_on_the_named_backend(cp):
    x = np.ma.masked_greater(IMAGE, 0.5)
    for kernel in (3, 9):
        result, expected = (co.median_pool(x, kernel, backend=n) for n in ("cuda", "reference"))
        assert_array_equal(result.filled(99), expected.filled(99))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[..., ::-1, 1::2],
        lambda x: x.transpose(0, 2, 3, 1),
        lambda x: x.reshape(-1)[1:513].reshape(1, 2, 16, 16),
        lambda x: x[:0],
    ],
    ids=["strided", "transposed", "misaligned", "empty"],
)
def test_views(cp, view):
    assert_array_equal(co.max_pool(view(cp.asarray(IMAGE)), 2).get(), co.max_pool(view(IMAGE), 2))


def test_alignment_changes_no_bit(cp):
    values = IMAGE.reshape(-1)
    shifted = cp.asarray(np.append(np.float32(0), values))[1:]
    for kernel in (4, 1024):
        aligned = co.avg_pool(cp.asarray(values), kernel).get()
        assert co.avg_pool(shifted, kernel).get().tobytes() == aligned.tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_subnormal_numbers_survive(cp, dtype):
    x = (np.array([1, 3, 2, 6]) * float(ml_dtypes.finfo(dtype).smallest_subnormal)).astype(dtype)
    for pool in (co.max_pool, co.avg_pool, co.median_pool):
        expected = pool(x, 2, backend="reference")
        assert expected.all() and pool(cp.asarray(x), 2).get().tobytes() == expected.tobytes()


def test_a_long_sum_is_as_accurate_as_numpy(cp):
    x = np.full(2**20, 0.1, np.float32)
    assert_allclose(co.sum_pool(cp.asarray(x), x.size).get(), x.sum(dtype=float), rtol=3e-7)


@pytest.mark.parametrize("last", [False, True])
def test_more_than_65535_channels(cp, last):
    x = np.random.default_rng(0).random((1, 4, 70_001) if last else (1, 70_001, 4), np.float32)
    for function in (co.max_pool, co.im2col):
        result = function(cp.asarray(x), (2,), channels_last=last).get()
        assert_array_equal(result, function(x, (2,), channels_last=last))


def test_out_is_filled_whatever_its_strides(cp):
    x = cp.asarray(IMAGE)
    for out in (cp.zeros((2, 8, 6, 8), "f4"), cp.zeros((2, 8, 6, 16), "f4")[..., ::2]):
        assert co.max_pool(x, 2, out=out) is out
        assert_array_equal(out.get(), co.max_pool(IMAGE, 2))


def test_a_bad_out_is_refused(cp):
    x = cp.arange(16, dtype="f4")
    with pytest.raises(ValueError, match="overlaps"):
        co.max_pool(x, 2, out=x[8:])
    with pytest.raises(ValueError, match="cells overlap"):
        co.max_pool(x, 2, out=cp.broadcast_to(cp.zeros(1, "f4"), (8,)))
    with pytest.raises(TypeError, match="on device 'cuda'"):
        co.max_pool(x, 2, out=np.zeros(8, "f4"))
    assert co.max_pool(x[::2], 1, out=x[1::2]).get().tolist() == list(range(0, 16, 2))


def test_the_first_bad_index_is_named_and_out_is_untouched(cp):
    out = cp.full(6, 7.0)
    with pytest.raises(IndexError, match="holds 0, which is outside its window"):
        co.max_pool_backward(cp.ones(3), cp.asarray([1, 0, 99]), (6,), 2, out=out)
    with pytest.raises(IndexError, match="holds 6, which is outside the plane"):
        co.max_unpool(cp.ones(3), cp.asarray([1, 6, -2]), (6,), out=out)
    assert out.get().tolist() == [7] * 6


def test_a_host_backend_refuses_device_data(cp):
    with pytest.raises(co.BackendError, match="move the data"):
        co.max_pool(cp.ones(4), 2, backend="reference")


def test_a_result_past_any_memory_is_a_memory_error(cp):
    with pytest.raises(MemoryError, match="iter_im2col"):
        co.im2col(cp.ones((4, 4)), 2, padding=2**40)


def test_the_device_is_described(cp):
    assert CudaBackend().describe().endswith(f", CuPy {cp.__version__}")


@pytest.mark.gpu
def test_gradients_repeat_bit_for_bit_across_runs_and_threads(gpu):
    x = gpu.asarray(np.random.default_rng(0).standard_normal((16, 32, 61, 61), np.float32))

    def gradients(_):
        pooled, indices = co.adaptive_max_pool(x, 47, return_indices=True)
        results = (
            co.adaptive_max_pool_backward(pooled, indices, (61, 61)),
            co.adaptive_avg_pool_backward(pooled, (61, 61)),
            co.col2im(co.im2col(x, 5, padding=2), (61, 61), padding=2, pad_mode="reflect"),
            co.sum_pool(x.reshape(-1), x.size),
        )
        return b"".join(result.get().tobytes() for result in results)

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(gradients, range(12)))) == 1
