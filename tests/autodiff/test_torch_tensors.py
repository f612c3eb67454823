"""Tensors as people have them, and `out=`."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.testing import assert_close

import conv_ops as co

from .cases import every_case

VALUES = [1.0, 4.0, 2.0, 3.0]


class Tagged(torch.Tensor):
    pass


def unaligned():
    tensor = torch.frombuffer(bytearray(17), dtype=torch.float32, offset=1)
    return tensor.copy_(torch.tensor(VALUES))


FORMS = {
    "strided": lambda: torch.tensor(VALUES).repeat_interleave(2)[::2],
    "offset": lambda: torch.tensor([9.0, *VALUES])[1:],
    "negated view": lambda: torch.complex(torch.zeros(4), -torch.tensor(VALUES)).conj().imag,
    "parameter": lambda: torch.nn.Parameter(torch.tensor(VALUES)),
    "subclass": lambda: torch.tensor(VALUES).as_subclass(Tagged),
    "inference": torch.inference_mode()(lambda: torch.tensor(VALUES)),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
def test_any_form_of_tensor(make):
    assert co.max_pool(make(), 2).tolist() == [4, 3]


def test_a_conjugate_view_is_read_conjugated():
    assert co.sum_pool(torch.tensor([1j, 2j]).conj(), 2).tolist() == [-3j]


INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.mark.parametrize("name", ["bool", *INTEGERS, "float16", "bfloat16", "float32", "float64"])
def test_every_dtype(name):
    x = torch.tensor([0, 1, 0, 0]).to(getattr(torch, name))
    assert_close(co.max_pool(x, 2), x[1::2].clone(), rtol=0, atol=0)
    assert co.avg_pool(x, 2, dtype=torch.float64).tolist() == [0.5, 0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_kernels_work_on_the_tensors_own_memory(addresses, dtype, memory_format):
    x = torch.randn(2, 3, 13, 11).to(dtype, memory_format=memory_format).requires_grad_()
    y = co.max_pool(x, 2, backend="reference")
    grad = torch.randn_like(y)
    (result,) = torch.autograd.grad(y, x, grad)
    assert {tensor.data_ptr() for tensor in (x, y, grad, result)} <= addresses
    assert y.is_contiguous(memory_format=memory_format) and result.stride() == x.stride()
    assert_close(y, F.max_pool2d(x, 2))


@every_case
def test_memory_format_changes_no_value_or_gradient(case):
    dense = [torch.tensor(array, requires_grad=True) for array in case.arrays()]
    for axes in ((1, -1), (-1, 1)):
        moved = [
            x.movedim(*axes).contiguous().movedim(*axes[::-1]) if x.ndim > 2 else x for x in dense
        ]
        results = [case.function(*inputs) for inputs in (moved, dense)]
        assert_close(*results)
        assert_close(*(torch.autograd.grad(y.abs().sum(), dense) for y in results))


def test_patches_are_contiguous_and_convolution_keeps_the_format():
    x = torch.randn(2, 3, 5, 5).contiguous(memory_format=torch.channels_last)
    assert co.im2col(x, 2).is_contiguous()
    assert co.conv(x, torch.randn(4, 3, 2, 2)).is_contiguous(memory_format=torch.channels_last)


def test_storage_stays_resizable():
    x = torch.ones(4)
    for tensor in (x, co.max_pool(x, 2), co.max_pool(x, 2, out=torch.empty(2))):
        assert tensor.resize_(100).shape == (100,)


@every_case
def test_meta_and_fake_tensors_get_the_real_shape(case):
    inputs = [torch.tensor(array) for array in case.arrays()]
    real, meta = case.function(*inputs), case.function(*(x.to("meta") for x in inputs))
    assert (meta.shape, meta.dtype, meta.device.type) == (real.shape, real.dtype, "meta")
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        assert case.function(*map(mode.from_tensor, inputs)).stride() == real.stride()


def test_the_default_device_is_not_the_results():
    x = torch.tensor(VALUES)
    with torch.device("meta"):
        assert co.max_pool(x, 2).tolist() == [4, 3]


def test_bad_tensors_are_refused():
    with pytest.raises(TypeError, match="to_dense"):
        co.max_pool(torch.ones(4).to_sparse(), 2)
    with pytest.raises(TypeError, match="float8"):
        co.max_pool(torch.ones(4).to(torch.float8_e5m2), 2)
    with pytest.raises(ValueError, match="different devices"):
        co.conv(torch.ones(1, 4), torch.ones(1, 1, 2, device="meta"))
    with pytest.raises(IndexError, match="holds 9"):
        co.max_unpool(torch.ones(2), torch.tensor([0, 9]), (4,))
    with pytest.raises(co.BackendError, match="not installed"):
        co.max_pool(torch.ones(4, device="meta"), 2, backend="absent")
    with pytest.raises(MemoryError, match="iter_im2col"):
        co.im2col(torch.ones(1).expand(2**24), 2**23)


def test_out_takes_any_strides_and_counts_as_a_change():
    values, indices = torch.zeros(4)[::2], torch.zeros(2, dtype=torch.int64)
    product = (values * torch.ones(2, requires_grad=True)).sum()
    out = (values, indices)
    assert co.max_pool(torch.tensor(VALUES), 2, return_indices=True, out=out) is out
    assert (values.tolist(), indices.tolist()) == ([4, 3], [1, 3])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_out_may_be_a_conjugate_view():
    out = torch.zeros(1, dtype=torch.complex64).conj()
    assert co.sum_pool(torch.tensor([1j, 2j]), 2, out=out).tolist() == [3j]


def test_a_bad_out_is_refused_and_left_alone():
    x = torch.tensor(VALUES)
    for out, error, words in [
        (torch.zeros(3), ValueError, "shape"),
        (torch.zeros(2, dtype=torch.float64), ValueError, "dtype"),
        (torch.zeros(1).expand(2), ValueError, "overlap"),
        (x[:2], ValueError, "overlaps"),
        (np.zeros(2, np.float32), TypeError, "pass a tensor"),
        (torch.zeros(2, requires_grad=True), TypeError, "gradients"),
        (torch.inference_mode()(torch.zeros)(2), ValueError, "read-only"),
    ]:
        before = out.tolist()
        with pytest.raises(error, match=words):
            co.max_pool(x, 2, out=out)
        assert out.tolist() == before


def test_out_is_refused_where_a_gradient_would_be_lost():
    x, out = torch.tensor(VALUES), torch.zeros(2)
    with forward_ad.dual_level(), pytest.raises(TypeError, match="gradients"):
        co.max_pool(forward_ad.make_dual(x, x), 2, out=out)
    with pytest.raises(TypeError, match="gradients"):
        co.max_pool(x.requires_grad_(), 2, out=out)
    with torch.no_grad():
        assert co.max_pool(x, 2, out=out).tolist() == [4, 3]


def test_a_repeated_call_follows_the_strides():
    block = torch.randn(2, 8, 8, 8)
    for x in [block, block.permute(0, 3, 1, 2), block.mT] * 3:
        expected = torch.nn.functional.max_pool2d(x, 2, return_indices=True)
        found = co.max_pool(x, 2, return_indices=True)
        assert all(map(torch.equal, found, expected))
        assert [part.stride() for part in found] == [part.stride() for part in expected]
