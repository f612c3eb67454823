"""Tensors and JAX arrays on a CUDA device."""

import jax
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import conv_ops as co

from .cases import every_case

pytestmark = pytest.mark.gpu


@pytest.fixture
def plugin():
    reasons = {backend.name: backend.reason for backend in co.backends()}
    if reason := reasons.get("cuda", "the cuda plugin is not installed"):
        pytest.skip(reason)


@pytest.fixture
def torch_gpu(plugin):
    if not torch.cuda.is_available():
        pytest.skip("this build of torch finds no GPU")


@pytest.fixture
def jax_gpu(plugin):
    if jax.default_backend() != "gpu":
        pytest.skip("this build of JAX finds no GPU")


def value_and_gradients(function, inputs):
    result = function(*inputs)
    return result, *torch.autograd.grad(result.abs().square().sum(), inputs)


@every_case
def test_tensors_match_the_cpu(case, torch_gpu):
    host = [torch.tensor(array, requires_grad=True) for array in case.arrays()]
    found = value_and_gradients(case.function, [x.detach().cuda().requires_grad_() for x in host])
    assert_close(found, [part.cuda() for part in value_and_gradients(case.function, host)])


def test_bfloat16_channels_last_on_a_side_stream(torch_gpu):
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.randn(8, 16, 256, 256, device="cuda")
        x = x.to(torch.bfloat16, memory_format=torch.channels_last)
        result, expected = co.max_pool(x, 2), torch.nn.functional.max_pool2d(x, 2)
        assert_close(result, expected, check_stride=True)
        assert_close(co.max_pool(x, 2, out=torch.empty_like(result)), expected)


def test_a_repeated_call_follows_strides_and_alignment(torch_gpu):
    cells = torch.randn(2 * 8**3 + 1, device="cuda")
    for start in (0, 1, 0):
        block = cells[start:][: 2 * 8**3].view(2, 8, 8, 8)
        for x in (block, block.permute(0, 3, 1, 2), block.mT):
            assert_close(co.max_pool(x, 2), torch.nn.functional.max_pool2d(x, 2))


def test_a_bad_index_in_a_tensor_is_named(torch_gpu):
    grad, indices = torch.ones(2, device="cuda"), torch.tensor([0, 2], device="cuda")
    assert co.max_pool_backward(grad, indices, (4,), 2).tolist() == [1, 0, 1, 0]
    with pytest.raises(IndexError, match="holds 4"):
        co.max_pool_backward(grad, 2 * indices, (4,), 2)


def test_tensors_in_a_cuda_graph(torch_gpu):
    x, graph = torch.zeros(2, 3, 8, 8, device="cuda"), torch.cuda.CUDAGraph()
    co.max_pool(x, 2)
    with torch.cuda.graph(graph):
        pooled = co.max_pool(x, 2)
    x.normal_()
    graph.replay()
    assert_close(pooled, torch.nn.functional.max_pool2d(x, 2))


def test_compiled_tensors(torch_gpu):
    inputs = [torch.randn(2, 3, 8, 8, device="cuda", requires_grad=True)]
    compiled = torch.compile(lambda x: co.max_pool(x, 2), fullgraph=True, backend="aot_eager")
    expected = value_and_gradients(lambda x: torch.nn.functional.max_pool2d(x, 2), inputs)
    assert_close(value_and_gradients(compiled, inputs), expected)


@every_case
def test_jax_arrays_match_the_cpu(case, jax_gpu):
    step = jax.jit(jax.value_and_grad(lambda x: (abs(case.function(*x)) ** 2).sum()))
    found, expected = (
        jax.tree.leaves(step(jax.device_put(case.arrays(), jax.devices(platform)[0])))
        for platform in ("gpu", "cpu")
    )
    for part, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(part, wanted, rtol=1e-3, atol=1e-4)
