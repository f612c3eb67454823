"""Work past the loop, dispatch and binding limits is split, or refused with the limit named."""

import numpy as np
import pytest
from conv_ops_webgpu._array import WebGPUMemory

import conv_ops as co
from conv_ops.testing import Case, Indices, Sample, check_case
from conv_ops_webgpu import to_device

MIB = 2**20


@pytest.mark.parametrize("channels_last", [False, True])
def test_global_pools_of_a_megapixel(channels_last, rng):
    planes = rng.uniform(1, 2, (2, 1024, 1024)).astype(np.float32)
    planes[0, -1, -1] = planes[1, 700, 3] = planes[1, 900, 5] = 9
    planes[:, -2, 0] = -1
    x = to_device(np.moveaxis(planes, 0, -1) if channels_last else planes)
    wide = planes.astype(np.float64).reshape(2, -1)

    def pooled(pool, size=(1024, 1024), **options):
        return np.ravel(pool(x, size, channels_last=channels_last, **options))

    np.testing.assert_allclose(pooled(co.adaptive_avg_pool, (1, 1)), wide.mean(1), rtol=1e-6)
    np.testing.assert_allclose(pooled(co.sum_pool), wide.sum(1), rtol=1e-6)
    np.testing.assert_allclose(pooled(co.lp_pool), np.linalg.norm(wide, axis=1), rtol=1e-6)
    assert pooled(co.min_pool).tolist() == [-1, -1]
    values, indices = co.adaptive_max_pool(
        x, (1, 1), return_indices=True, channels_last=channels_last
    )
    assert np.ravel(values).tolist() == [9, 9]
    assert np.ravel(indices).tolist() == [1024 * 1024 - 1, 700 * 1024 + 3]


@pytest.mark.parametrize("shape", [(70_000, 1), (1, 70_000), (300, 1, 300, 1)])
def test_the_first_nan_wins_in_a_long_window(shape):
    x = np.ones(shape, np.float32)
    x.flat[[69_000, 69_900]] = np.nan
    value, index = co.max_pool(x, shape, return_indices=True, backend="webgpu")
    assert np.isnan(value.item()) and index.item() == 69_000
    assert co.sum_pool(x, shape, nan_policy="omit", backend="webgpu").item() == x.size - 2


def test_a_cell_under_more_windows_than_a_loop_may_visit():
    taps = 70_000
    ones = np.ones(taps, np.float32)
    options = {"stride": 1, "padding": taps - 1, "backend": "webgpu"}
    assert co.avg_pool_backward(ones, (1,), taps, divisor=1, **options).tolist() == [taps]
    indices = np.zeros(taps, np.int64)
    assert co.max_pool_backward(ones, indices, (1,), taps, **options).tolist() == [taps]
    edge = {"padding": ((taps - 2, 0),), "pad_mode": "edge", "backend": "webgpu"}
    assert co.col2im(ones[None], (2,), **edge).tolist() == [taps - 1, 1]


def test_columns_over_128_mib_there_and_back(rng):
    x = rng.integers(-99, 99, (1, 4, 1000, 1000)).astype(np.float32)
    cols = co.im2col(to_device(x), 3, padding=1)
    assert cols.nbytes > 128 * MIB
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
    want = np.lib.stride_tricks.sliding_window_view(padded, (1000, 1000), (2, 3))
    assert np.array_equal(cols.numpy(), want)
    assert np.array_equal(co.col2im(cols, (1000, 1000), padding=1, reduce="max").numpy(), x)


def split_cases(dtype, channels_last):
    def sample(*spatial, fill="plain"):
        return Sample((1, *spatial, 3) if channels_last else (1, 3, *spatial), dtype, fill)

    size, x, grad = (37, 43), sample(37, 43, fill="ties"), sample(19, 22)
    position = {"channels_last": channels_last}
    geometry = {"stride": 2, "padding": 1, **position}
    forward = Case("max_pool", x, 3, return_indices=True, **geometry)
    cols = Sample((1, 3, 3, 3, 19, 22), dtype)
    return [
        Case("im2col", x, 3, pad_mode="reflect", **geometry),
        Case("col2im", cols, size, layout="ncko", pad_mode="wrap", reduce="mean", **geometry),
        forward,
        Case("min_pool", x, 2, stride=1, return_indices=True, **position),
        Case("max_pool", x, 20, stride=1, return_indices=True, **position),
        Case("avg_pool", x, 13, divisor="padded", **geometry),
        Case("max_pool_backward", grad, Indices(forward), size, 3, **geometry),
        Case("avg_pool_backward", grad, size, 3, **geometry),
        Case("lp_pool_backward", grad, x, 3, **geometry),
        Case("lp_pool_backward", sample(14, 17), x, 13, p=3, **geometry),
        Case("lp_pool_backward", sample(14, 17), x, 13, p=np.inf, **geometry),
        Case("max_unpool", grad, Indices(forward, skip=5), size, **position),
        Case("max_unpool", grad, Indices(forward, planted=37 * 43), size, **position,
             answer=IndexError),
    ]  # fmt: skip


@pytest.mark.parametrize(("dtype", "channels_last"), [("float32", False), ("float16", True)])
def test_every_operation_splits(low_limits, dtype, channels_last):
    for case in split_cases(dtype, channels_last):
        check_case(case, "webgpu")


@pytest.mark.parametrize(
    ("function", "x", "kernel", "limit"),
    [
        (co.im2col, np.ones((100, 100), np.float32), 3, "at most 131,072 .*max-buffer-size"),
        (co.max_pool, np.ones((200, 200), np.float32), 2, "at most 131,072 .*max-buffer-size"),
        (co.max_pool, np.ones((170, 170), np.float32), 2, "allows 12 .*max-storage-buffers"),
        (co.max_pool, np.ones((130, 130), np.float16), 130, "16,384 .*max-compute-workgroups"),
    ],
)
def test_refusals_name_the_limit_before_any_copy(
    low_limits, monkeypatch, function, x, kernel, limit
):
    monkeypatch.setattr(WebGPUMemory, "upload", lambda *_: pytest.fail("the data was copied"))
    with pytest.raises(co.UnsupportedError, match=limit):
        function(x, kernel, backend="webgpu")


def test_a_result_past_the_adapters_own_buffer_size_is_refused():
    with pytest.raises(co.UnsupportedError, match="max-buffer-size"):
        co.im2col(to_device(np.ones((1000, 1000), np.float32)), 100)
