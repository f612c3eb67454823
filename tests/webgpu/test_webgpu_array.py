"""The device array, and how calls choose the backend."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from conv_ops_webgpu._device import Device, device

import conv_ops as co
from conv_ops._plugins import registry
from conv_ops_webgpu import WebGPUArray, synchronize, to_device


@pytest.fixture
def x(rng):
    return rng.integers(-50, 50, (2, 3, 8, 10)).astype(np.float32)


def chain(x):
    cols = co.im2col(x, 3, padding="same", pad_mode="edge")
    image = co.col2im(cols, x.shape[2:], padding="same")
    return co.sum_pool(co.max_pool(image, 3, stride=1, padding=1, pad_mode="reflect"), 2)


def test_a_chain_stays_on_the_device(x, monkeypatch):
    on_device = to_device(x)
    with monkeypatch.context() as patch:
        patch.setattr(WebGPUArray, "numpy", lambda _: pytest.fail("the data left the device"))
        result = chain(on_device)
    assert isinstance(result, WebGPUArray)
    np.testing.assert_array_equal(result.numpy(), chain(x), strict=True)


def test_host_data_comes_only_when_asked(x, monkeypatch):
    runs, run = [], Device.run
    monkeypatch.setattr(Device, "run", lambda *args: runs.append(args) or run(*args))
    want = co.max_pool(x, 2)
    assert not runs
    with co.use_backend("webgpu"):
        result = co.max_pool(x, 2)
    assert len(runs) == 1
    assert type(result) is np.ndarray and result.flags.writeable
    np.testing.assert_array_equal(result, want)


def test_a_host_backend_refuses_device_data(x):
    with pytest.raises(co.BackendError, match="move the data"):
        co.max_pool(to_device(x), 2, backend="reference")


def test_a_declined_call_does_not_fall_back_to_the_host(x):
    with pytest.raises(co.UnsupportedError, match="not float64"):
        co.max_pool(to_device(x.astype(np.float64)), 2)


@pytest.mark.parametrize(
    "host",
    [
        [1.5, 2.5],
        np.float16(3),
        np.arange(7, dtype=np.uint8),
        np.arange(6, dtype=">f4").reshape(2, 3).T[::-1],
        np.broadcast_to(np.float32(2), (3, 2)),
        np.zeros((0, 3), np.float32),
    ],
)
def test_arrays_as_people_have_them(host):
    array, want = to_device(host), np.asarray(host)
    assert (array.shape, array.ndim, array.nbytes) == (want.shape, want.ndim, want.nbytes)
    assert array.dtype == want.dtype.newbyteorder("=")
    np.testing.assert_array_equal(np.asarray(array), want)
    assert to_device(array) is array


@pytest.mark.parametrize(
    ("host", "message"), [(np.ma.masked_equal([1, 2], 1), "mask"), ([None], "dtype object")]
)
def test_what_the_device_cannot_hold_is_refused(host, message):
    with pytest.raises(TypeError, match=message):
        to_device(host)


def test_reshape(x):
    array = to_device(x)
    np.testing.assert_array_equal(array.reshape(6, -1).numpy(), x.reshape(6, -1))
    with pytest.raises(ValueError, match="reshape"):
        array.reshape((7, -1))


def test_nothing_pretends_to_share_or_test_the_values(x):
    with pytest.raises(ValueError, match="copy=False"):
        to_device(x).__array__(copy=False)
    with pytest.raises(TypeError, match="truth value"):
        bool(to_device(x))


def test_iter_im2col_takes_host_data_only(x):
    with pytest.raises(TypeError, match=r"pass its \.numpy"):
        list(co.iter_im2col(to_device(x), 3, max_bytes=4000))
    blocks = list(co.iter_im2col(x, 3, max_bytes=4000, backend="webgpu"))
    assert len(blocks) > 1
    for index, block in blocks:
        np.testing.assert_array_equal(block, co.im2col(x, 3)[index])


def test_torch_differentiates_through_the_backend(x):
    tensor = torch.tensor(x, requires_grad=True)
    (got,) = torch.autograd.grad(co.max_pool(tensor, 3, stride=2, backend="webgpu").sum(), tensor)
    (want,) = torch.autograd.grad(torch.nn.functional.max_pool2d(tensor, 3, 2).sum(), tensor)
    assert torch.equal(got, want)


def test_copies_are_separate(x):
    array = to_device(x)
    for duplicate in (pickle.loads(pickle.dumps(array)), copy.copy(array)):
        np.testing.assert_array_equal(duplicate.numpy(), x)
        assert duplicate.buffer is not array.buffer


def test_out_on_the_device(x):
    want = co.max_pool(x, 2, return_indices=True)
    out = tuple(to_device(np.full_like(array, 77)) for array in want)
    assert co.max_pool(to_device(x), 2, return_indices=True, out=out) is out
    for array, wanted in zip(out, want, strict=True):
        np.testing.assert_array_equal(array.numpy(), wanted)
    image = to_device(x)
    co.max_pool_backward(*out, (8, 10), 2, out=image)
    np.testing.assert_array_equal(image.numpy(), co.max_pool_backward(*want, (8, 10), 2))
    with pytest.raises(ValueError, match="overlaps"):
        co.max_pool(image, 1, out=image.reshape(x.shape))


@pytest.mark.parametrize("bad", [0, -2, 6, 2**32 + 3, 2**32 - 1, -(2**32) + 3])
def test_the_first_bad_index_is_named_and_nothing_is_written(bad):
    grad, out = to_device(np.ones(3, np.float32)), to_device(np.full(6, 7, np.float32))
    with pytest.raises(IndexError, match=f"holds {bad},"):
        co.max_pool_backward(grad, to_device([1, bad, 99]), (6,), 2, out=out)
    assert out.numpy().tolist() == [7] * 6


def test_other_arguments_may_be_host_data_of_another_dtype():
    grad = to_device(np.float32([1, 2]))
    assert co.max_pool_backward(grad, np.int32([1, 2]), (4,), 2).numpy().tolist() == [0, 1, 2, 0]
    cols = to_device(np.float32([[1, 5], [1, 5]]))
    merged = co.col2im(cols, (3,), reduce="mean", weights=[1, 3])
    assert merged.numpy().tolist() == [1, 2, 5]


def test_new_sizes_and_geometry_reuse_the_pipeline(x, monkeypatch):
    co.max_pool(to_device(x), 2)
    monkeypatch.setattr(Device, "_compile", lambda *_: pytest.fail("a pipeline was compiled"))
    other, options = x[:1, :, :7, :9], {"stride": (1, 2), "padding": 1, "nan_policy": "omit"}
    result = co.min_pool(to_device(other), 3, **options)
    np.testing.assert_array_equal(result.numpy(), co.min_pool(other, 3, **options))


def test_the_program_cache_is_bounded(x, monkeypatch):
    monkeypatch.setattr("conv_ops_webgpu._backend._MOST_TABLE_BYTES", 0)
    for _ in range(2):
        np.testing.assert_array_equal(chain(to_device(x[:, :1])).numpy(), chain(x[:, :1]))
    assert len(registry.named("webgpu")._programs) == 1


def test_a_loop_that_never_reads_waits_for_its_backlog(x, monkeypatch):
    array = to_device(x)
    synchronize()
    monkeypatch.setattr("conv_ops_webgpu._device._MOST_QUEUED_BYTES", 3 * x.nbytes)
    for _ in range(20):
        co.max_pool(array, 1)
    assert device()._queued_bytes <= 4 * x.nbytes


def test_threads(x):
    inputs = [x[:, :, : 4 + number % 5] + number for number in range(24)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda one: chain(to_device(one)).numpy(), inputs))
    for one, result in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(result, chain(one))
