"""Autograd, forward mode, torch.func and vmap."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import conv_ops as co

from .cases import every_case, known_gradients, named, no_derivative


def tensors(case, seed=0, **keywords):
    return [torch.tensor(array, **keywords) for array in case.arrays(seed)]


@every_case
def test_values_are_those_of_numpy(case):
    expected = torch.from_numpy(case.function(*case.arrays()))
    for requires_grad in (False, True):
        result = case.function(*tensors(case, requires_grad=requires_grad))
        assert_close(result, expected, rtol=0, atol=0, equal_nan=True)


@every_case
def test_derivatives_match_finite_differences(case):
    inputs = tensors(case, requires_grad=True)
    assert gradcheck(case.function, inputs, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(case.function, inputs, check_fwd_over_rev=True, fast_mode=True)


@every_case
def test_vmap_matches_a_loop(case):
    entries = [tensors(case, seed) for seed in range(3)]
    slots = range(len(case.shapes))
    for mapped in {tuple(slots), *((slot,) for slot in slots)}:
        picked = [[(e if s in mapped else entries[0])[s] for s in slots] for e in entries]
        inputs = [
            torch.stack([entry[s] for entry in picked], -1) if s in mapped else picked[0][s]
            for s in slots
        ]
        result = torch.vmap(case.function, tuple(-1 if s in mapped else None for s in slots))(
            *inputs
        )
        assert_close(result, torch.stack([case.function(*entry) for entry in picked]))


@named("max dilated", "lp 3", "avg omit padded", "col2im weights", "conv", "unpool")
def test_nested_transforms_agree_with_autograd(case):
    *others, last = tensors(case)

    def loss(x):
        return (case.function(*others, x) ** 3).sum()

    expected = torch.autograd.functional.hessian(loss, last)
    assert expected.abs().max() > 0
    for outer in (torch.func.jacfwd, torch.func.jacrev):
        for inner in (torch.func.jacfwd, torch.func.jacrev):
            assert_close(outer(inner(loss))(last), expected)


@named("max", "lp 2", "conv last")
def test_gradient_through_vmap_and_per_sample_gradients(case):
    x, *others = tensors(case)
    batch = torch.stack([x, x.flip(-1) * 2])

    def loss(x):
        return case.function(x, *others).square().sum()

    expected = torch.stack([torch.autograd.functional.jacobian(loss, entry) for entry in batch])
    assert_close(torch.vmap(torch.func.grad(loss))(batch), expected)
    assert_close(torch.func.grad(lambda b: torch.vmap(loss)(b).sum())(batch), expected)
    torch.vmap(loss)(batch.requires_grad_()).sum().backward()
    assert_close(batch.grad, expected)


def test_vmap_returns_indices_and_takes_an_empty_axis():
    x = torch.randn(3, 2, 6)
    pooled = torch.vmap(lambda row: co.max_pool(row, (2,), return_indices=True))(x)
    assert_close(pooled, F.max_pool1d(x, 2, return_indices=True))
    assert torch.vmap(lambda w: co.conv(x, w))(torch.ones(0, 4, 2, 3)).shape == (0, 3, 4, 4)


@known_gradients
def test_known_gradients(function, values, expected):
    x = torch.tensor(values, dtype=torch.float32, requires_grad=True)
    function(x).sum().backward()
    assert_close(x.grad, torch.tensor(expected, dtype=torch.float32))
    forward = torch.func.jacfwd(lambda x: function(x).sum())(x.detach())
    assert_close(forward, x.grad)


@no_derivative
def test_no_derivative_raises(function):
    x = torch.ones(4, requires_grad=True)
    with pytest.raises(NotImplementedError, match="no derivative"):
        function(x).sum().backward()
    with pytest.raises(NotImplementedError, match="no derivative"):
        torch.func.jvp(function, (x.detach(),), (x.detach(),))
    with torch.no_grad():
        assert function(x).tolist() == [1, 1]


def test_a_keyword_cannot_lose_its_gradient():
    x, value = torch.ones(2), torch.tensor(5.0)
    assert co.im2col(x, 1, padding=1, pad_value=value).tolist() == [[5, 1, 1, 5]]
    with forward_ad.dual_level(), pytest.raises(TypeError, match="lose its gradient"):
        co.im2col(x, 1, padding=1, pad_value=forward_ad.make_dual(value, value))
    with pytest.raises(TypeError, match="lose its gradient"):
        co.im2col(x, 1, padding=1, pad_value=value.requires_grad_())


def test_tensors_in_a_list_or_beside_numpy_keep_their_gradients():
    tap = torch.tensor(2.0, requires_grad=True)
    weight = torch.ones(1, 1, 2, requires_grad=True)
    co.conv(np.float32([[1, 2, 4]]), weight, [tap]).sum().backward()
    assert (weight.grad.tolist(), tap.grad.item()) == ([[[3, 6]]], 2)
    assert torch.autograd.grad(co.sum_pool([tap, tap], 2), tap)[0] == 2


def test_a_complex_gradient_is_not_a_conjugate_view():
    z = torch.ones(2, dtype=torch.complex64, requires_grad=True)
    assert torch.autograd.grad(co.sum_pool(z, 2).imag, z)[0].numpy().tolist() == [1j, 1j]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolution_gradients_match_torch(rank):
    torch.manual_seed(rank)
    geometry = {"stride": 2, "padding": 1, "dilation": 2, "groups": 2}
    for ours, name, channels in ((co.conv, "conv", 4), (co.conv_transpose, "conv_transpose", 6)):
        shapes = ((2, channels, *[5] * rank), (6, 2, *[2] * rank), (10 - channels,))
        inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
        results = [f(*inputs, **geometry) for f in (ours, getattr(F, f"{name}{rank}d"))]
        assert_close(*results)
        assert_close(*(torch.autograd.grad(y.square().sum(), inputs) for y in results))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@named("max", "avg omit valid", "lp 3", "col2im weights", "col2im max", "conv")
def test_gradients_keep_a_narrow_dtype(case, dtype):
    narrow = tensors(case, dtype=dtype, requires_grad=True)
    wide = [tensor.detach().double().requires_grad_() for tensor in narrow]
    found, expected = (torch.autograd.grad(case.function(*x).sum(), x) for x in (narrow, wide))
    tolerance = 8 * torch.finfo(dtype).eps
    assert_close(found, [g.to(dtype) for g in expected], rtol=tolerance, atol=tolerance)


def test_results_can_be_changed_in_place_and_saved_inputs_cannot():
    x = torch.randn(1, 2, 4, 4, requires_grad=True)
    for pool, theirs in ((co.max_pool, F.max_pool2d), (co.avg_pool, F.avg_pool2d)):
        hidden = x * 1
        result = pool(hidden, 2).relu_()
        hidden.zero_()
        assert_close(*(torch.autograd.grad(y.sum(), x) for y in (result, theirs(x, 2).relu())))
    hidden = x * 1
    result = co.lp_pool(hidden, 2)
    hidden.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_only_what_the_gradient_needs_is_saved():
    saved, x = [], torch.randn(1, 1, 4, 4, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.dtype), lambda t: t):
        co.im2col(x, 2), co.avg_pool(x, 2), co.max_pool(x, 2)
    assert saved == [torch.int64]


def test_checkpointing_and_autocast():
    x, weight = torch.randn(1, 2, 6, 6, requires_grad=True), torch.randn(2, 2, 3, 3)

    def model(x):
        return co.lp_pool(co.conv(x, weight), 2)

    expected = torch.autograd.grad(model(x).sum(), x)
    with torch.autocast("cpu"):
        result = checkpoint(model, x, use_reentrant=False)
        assert result.dtype == torch.float32
        assert_close(torch.autograd.grad(result.sum(), x), expected)


def test_an_empty_batch_has_an_empty_gradient():
    x = torch.ones(0, 2, 4, 4, requires_grad=True)
    for function in (co.im2col, co.max_pool, co.avg_pool, co.lp_pool):
        assert torch.autograd.grad(function(x, 2).sum(), x)[0].shape == x.shape
        assert torch.func.jvp(lambda x, f=function: f(x, 2), (x,), (x,))[1].numel() == 0
