"""Devices, streams and other libraries' arrays."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import conv_ops as co
from conv_ops_cuda import CudaBackend

from .stand_in import state

MEMORY = CudaBackend.memory


class Exporter:
    """An array of a library that conv_ops knows only through DLPack."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream=None, **options):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream, **options)


def test_a_dlpack_array_comes_in_without_a_copy(cp):
    x = cp.arange(8, dtype="f4")
    assert MEMORY.view(Exporter(x)).data.ptr == x.data.ptr
    result = co.max_pool(Exporter(x), 2)
    assert isinstance(result, cp.ndarray) and result.get().tolist() == [1, 3, 5, 7]


def test_two_dlpack_views_of_one_buffer_overlap(cp):
    x = cp.arange(8, dtype="f4")
    with pytest.raises(ValueError, match="overlaps"):
        co.max_pool(Exporter(x), 2, out=Exporter(x[4:]))


def test_the_exporter_is_told_the_current_stream(cp):
    exporter = Exporter(cp.ones(4))
    with cp.cuda.Stream(non_blocking=True) as stream:
        co.max_pool(exporter, 2)
    assert set(exporter.streams) == {stream.ptr}


def test_an_array_with_only_the_cuda_array_interface(cp):
    x = cp.arange(4, dtype="f4")
    interface = getattr(x, "__cuda_array_interface__", None)
    result = co.max_pool(SimpleNamespace(__cuda_array_interface__=interface, array=x), 2)
    assert result.get().tolist() == [1, 3]


def test_host_dlpack_data_stays_on_the_host(cp):
    assert type(co.max_pool(Exporter(np.ones(4)), 2)) is np.ndarray


def test_work_goes_to_the_arrays_device_and_its_stream(emulated):
    with emulated.cuda.Device(1):
        x = emulated.ones((2, 3))
        with emulated.cuda.Stream() as stream, emulated.cuda.Device(0):
            result = co.col2im(x, (4,), reduce="mean", weights=[1, 2])
            assert state.device == 0
    assert result.device.id == 1
    assert [launch[1:] for launch in state.launches] == [(1, stream.ptr)]


def test_arrays_on_two_devices_are_refused(emulated):
    with emulated.cuda.Device(1):
        indices, out = emulated.asarray([0, 2]), emulated.zeros(8)
    for arguments, target in ((indices, None), ([0, 2], out[:4]), ([0, 2], out[::2])):
        with pytest.raises(ValueError, match="GPU 1"):
            co.max_unpool(emulated.ones(2), arguments, (4,), out=target)
    assert not out.get().any()


def test_a_tensor_selects_torchs_stream_and_its_view_keeps_it(emulated, monkeypatch):
    class Tensor:
        device = SimpleNamespace(index=1)

    def current_stream(device):
        return SimpleNamespace(__cuda_stream__=lambda: (0, 1000 + device.index))

    torch = SimpleNamespace(Tensor=Tensor, cuda=SimpleNamespace(current_stream=current_stream))
    monkeypatch.setitem(sys.modules, "torch", torch)
    with MEMORY.scope(Tensor()):
        co.max_pool(emulated.ones(4), 2)
    co.max_pool(emulated.ones(4), 2)
    assert [launch[1:] for launch in state.launches] == [(1, 1001), (0, 0)]


@pytest.mark.parametrize("size", [8, 2**18], ids=["one launch", "several"])
@pytest.mark.parametrize("device", [0, 1])
def test_queue_takes_addresses_a_device_and_a_stream(emulated, size, device):
    x, out, dtype = np.arange(size, dtype="f4"), np.zeros(1, "f4"), np.dtype("f4")
    window = co.Window((co.Axis(size, 1, size, size),))
    kernel = CudaBackend().prepare(co.Request("max_pool", window, 1, 1, dtype, dtype))
    kernel.queue([x.ctypes.data, out.ctypes.data], device, 77)
    assert [launch[1:] for launch in state.launches] == [(device, 77)] * (1 if size == 8 else 2)
    assert (out[0], state.device, state.streams) == (size - 1, 0, {})


def test_a_repeated_call_follows_its_arrays(emulated):
    host = np.random.default_rng(0).random((2, 3, 8, 8), "f4")
    for device in (0, 1, 0):
        with emulated.cuda.Device(device):
            x = emulated.asarray(host)
        for view in (lambda x: x, lambda x: x.swapaxes(2, 3), lambda x: x[0], lambda x: x[1, 1]):
            for options in ({}, {"padding": 1, "pad_mode": "wrap"}):
                result = co.max_pool(view(x), (3, 3), **options)
                assert result.device.id == device
                expected = co.max_pool(view(host), (3, 3), **options)
                assert_array_equal(result.get(), expected, strict=True)


def test_a_repeated_call_still_checks_its_arrays(emulated):
    values, indices = emulated.ones(2), emulated.asarray([0, 2])
    with emulated.cuda.Device(1):
        elsewhere = emulated.asarray([0, 2])
    for _ in range(2):
        assert co.max_unpool(values, indices, (4,)).get().tolist() == [1, 0, 1, 0]
    with pytest.raises(IndexError, match="holds 9"):
        co.max_unpool(values, emulated.asarray([0, 9]), (4,))
    with pytest.raises(ValueError, match="GPU 1"):
        co.max_unpool(values, elsewhere, (4,))


def test_the_usual_call_is_one_launch_and_never_waits(emulated):
    x, reads = emulated.ones((2, 4, 16, 16), "f4"), state.reads
    pooled = co.max_pool(x, 3, stride=2, padding=1, return_indices=True)[0]
    co.avg_pool_backward(pooled, (16, 16), 2), co.col2im(co.im2col(x, 3), (16, 16))
    assert (len(state.launches), state.reads) == (4, reads)


@pytest.mark.gpu
def test_a_call_waits_for_earlier_work_on_its_stream(gpu):
    x = gpu.zeros(2**26, "f4")
    co.max_pool(x, 2), gpu.cuda.runtime.deviceSynchronize()
    with gpu.cuda.Stream(non_blocking=True):
        for _ in range(200):
            x += 1
        assert (co.max_pool(x, 2) == 200).all()


@pytest.mark.gpu
def test_a_call_can_be_captured_in_a_graph(gpu):
    with gpu.cuda.Stream(non_blocking=True) as stream:
        x, out = gpu.zeros(8, "f4"), gpu.zeros(4, "f4")
        co.max_pool(x, 2, out=out)
        stream.begin_capture()
        co.max_pool(x, 2, out=out)
        graph = stream.end_capture()
        x += 5
        graph.launch(stream)
        assert out.get().tolist() == [5] * 4


@pytest.mark.gpu
def test_a_second_gpu(gpu):
    if gpu.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with gpu.cuda.Device(1):
        x = gpu.arange(4, dtype="f4")
    result = co.max_pool(x, 2)
    assert (result.device.id, result.get().tolist()) == (1, [1, 3])


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_torch_on_a_side_stream(gpu, dtype):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("this build of torch has no GPU")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.randn(32, 64, 112, 112, device="cuda", dtype=getattr(torch, dtype))
        for _ in range(101):
            x.neg_()
        x.requires_grad_()
        ours = co.max_pool(x, 3, stride=2, padding=1)
        theirs = torch.nn.functional.max_pool2d(x, 3, 2, 1)
        assert torch.equal(ours, theirs)
        assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y in (ours, theirs)))


@pytest.mark.gpu
def test_jax_under_jit_and_grad(gpu):
    import jax

    if jax.default_backend() != "gpu":
        pytest.skip("this build of JAX has no GPU")
    x = jax.numpy.asarray([1.0, 5.0, 2.0, 4.0])
    assert_array_equal(jax.jit(lambda x: co.max_pool(x, 2))(x), [5, 4])
    assert_array_equal(jax.grad(lambda x: co.max_pool(x, 2).sum())(x), [0, 1, 0, 1])
