"""torch.compile, torch.export and the operators that they record."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import conv_ops as co
import conv_ops.torch as cot

from .cases import named


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def assert_same_with_gradients(compiled, function, *inputs):
    results = [f(*inputs) for f in (compiled, function)]
    assert_close(*results)
    assert_close(*(torch.autograd.grad(y.abs().square().sum(), inputs) for y in results))


@named(
    *("im2col", "col2im weights", "max", "avg omit padded", "lp 3", "adaptive avg"),
    *("unpool overwrites", "sum to complex", "conv", "conv transpose", "conv backward"),
)
def test_one_graph_gives_the_eager_result(case):
    inputs = [torch.tensor(array, requires_grad=True) for array in case.arrays()]
    compiled = torch.compile(
        lambda *x: case.function(*x), fullgraph=True, backend="aot_eager", dynamic=True
    )
    assert_same_with_gradients(compiled, case.function, *inputs)


def network(x):
    y, indices = co.max_pool(x, 3, stride=2, padding=1, return_indices=True)
    x = x + co.max_unpool(y, indices, x.shape[2:])
    x = co.col2im(co.im2col(x, 3, padding="same"), x.shape[2:], padding="same", reduce="mean")
    x = cot.fold(cot.unfold(x, 2), x.shape[2:], 2) + co.median_pool(
        x.detach(), 3, stride=1, padding=1
    )
    weight = x.new_ones(3, 3, 2, 2)
    x = co.conv_transpose(co.conv(x, weight), weight, stride=2)
    return cot.adaptive_avg_pool2d(co.avg_pool(x, 2, rounding="ceil", dtype=torch.float64), 1)


def test_changing_shapes_share_one_graph():
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(network, fullgraph=True, backend=counter)
    for size in range(6, 18):
        x = torch.randn(size - 4, 3, size, 2 * size + 1, dtype=torch.float64, requires_grad=True)
        assert_same_with_gradients(compiled, network, x)
    assert counter.frame_count == 2


def test_inductor_keeps_the_memory_format():
    def model(x):
        return co.avg_pool(co.max_pool(x, 2), 2, stride=1)

    compiled = torch.compile(model, fullgraph=True)
    x = torch.randn(2, 3, 8, 8).contiguous(memory_format=torch.channels_last).requires_grad_()
    assert_same_with_gradients(compiled, model, x)
    assert compiled(x).is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("imports", ["torch, conv_ops", "conv_ops, torch"])
def test_the_first_call_can_be_compiled(imports):
    script = f"""
import {imports}
torch._dynamo.config.error_on_recompile = True
pool = torch.compile(lambda x: conv_ops.max_pool(x, 2), fullgraph=True, backend="aot_eager")
for _ in range(2):
    print(pool(torch.tensor([1.0, 4, 2, 3])).tolist())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[4.0, 3.0]"] * 2, done.stderr


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_transforms_and_out_inside_a_graph(backend):
    def function(x, out):
        with torch.no_grad():
            co.max_pool(x, (2,), out=out)
        with forward_ad.dual_level():
            _, tangent = forward_ad.unpack_dual(co.lp_pool(forward_ad.make_dual(x, x), (2,)))
        return torch.vmap(torch.func.grad(lambda row: co.lp_pool(row, 2).sum()))(x), tangent

    x, out = torch.randn(3, 4), torch.zeros(3, 2)
    result = torch.compile(function, fullgraph=True, backend=backend)(x, out)
    assert_close(out, F.max_pool1d(x, 2))
    assert_close(result, function(x, out))


def test_compiled_code_follows_use_backend_as_it_runs(addresses):
    compiled = torch.compile(lambda x: co.max_pool(x, 2), fullgraph=True, backend="aot_eager")
    x = torch.ones(4)
    with co.use_backend("cpu"):
        compiled(x)
    assert not addresses
    with co.use_backend("reference"):
        compiled(x)
    assert x.data_ptr() in addresses


def test_a_backward_pass_inside_compiled_code_is_not_traced():
    x, counter = (
        torch.tensor([1.0, 4, 2, 3], requires_grad=True),
        CompileCounterWithBackend("eager"),
    )
    loss = co.lp_pool(x, 2, p=1, nan_policy="omit").sum()
    torch.compile(lambda: loss.backward(), backend=counter)()
    assert (x.grad.tolist(), counter.frame_count) == ([1, 1, 1, 1], 0)


class Pool(torch.nn.Module):
    def forward(self, x):
        return co.max_pool(x, 3, stride=2, padding=1)


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_sizes_dynamic_and_gradients_true(strict):
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    program = torch.export.export(
        Pool(), (torch.randn(2, 3, 8, 10),), dynamic_shapes=(free,), strict=strict
    )
    x = torch.randn(5, 3, 11, 7, requires_grad=True)
    assert_same_with_gradients(program.module(), Pool(), x)


def test_a_fixed_trace_refuses_other_shapes():
    graph = make_fx(Pool())(torch.randn(1, 1, 8, 8))
    x = torch.randn(1, 1, 8, 8)
    assert_close(graph(x), Pool()(x))
    with pytest.raises(ValueError, match="was traced for"):
        graph(torch.randn(1, 1, 4, 4))


@named("im2col ckno", "max dilated", "unpool", "lp last", "conv")
def test_opcheck(case):
    calls = []

    class Spy(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if getattr(function, "namespace", None) == "conv_ops":
                calls.append((function, args))
            return function(*args, **kwargs or {})

    inputs = [torch.tensor(array, requires_grad=True) for array in case.arrays()]
    with Spy():
        case.function(*inputs)
    assert calls
    for operator, (first, *others) in calls:
        other_format = first.detach().movedim(1, -1).contiguous().movedim(-1, 1)
        torch.library.opcheck(operator, (other_format.requires_grad_(), *others))
