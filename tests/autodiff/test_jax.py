"""JAX arrays, eagerly and under jit, grad, vmap and shard_map."""

import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import conv_ops as co

from .cases import every_case, known_gradients, named, no_derivative


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


def difference(function, arrays, directions, step=1e-6):
    ahead, behind = (
        function(*(a + sign * step * d for a, d in zip(arrays, directions, strict=True)))
        for sign in (1, -1)
    )
    return jax.tree.map(lambda a, b: (a - b) / (2 * step), ahead, behind)


def pairing(first, second):
    return sum((np.asarray(a) * b).real.sum() for a, b in zip(first, second, strict=True))


@every_case
def test_values_and_derivatives_under_jit(case, x64):
    arrays, directions = case.arrays(), [np.nan_to_num(array) for array in case.arrays(1)]
    expected = case.function(*arrays)
    cotangent = expected[..., ::-1] + 1

    def first(*arrays):
        _, tangent = jax.jvp(case.function, arrays, tuple(directions))
        value, pull_back = jax.vjp(case.function, *arrays)
        return value, tangent, pull_back(cotangent)

    both = jax.jit(lambda *arrays: jax.jvp(first, arrays, tuple(directions)))
    (value, tangent, gradients), second = both(*arrays)
    assert_array_equal(value, expected, strict=True)
    assert_allclose(tangent, difference(case.function, arrays, directions), rtol=1e-6, atol=1e-7)
    assert_allclose(pairing(gradients, directions), pairing([tangent], [cotangent]), atol=1e-12)
    estimates = difference(lambda *arrays: both(*arrays)[0], arrays, directions)
    for found, estimate in zip(*map(jax.tree.leaves, (second, estimates)), strict=True):
        assert_allclose(found, estimate, rtol=1e-5, atol=1e-6)


@named("im2col ckno", "col2im weights", "max", "unpool", "lp backward", "conv", "conv backward")
def test_vmap_matches_a_loop(case, x64):
    entries, slots = [case.arrays(seed) for seed in range(3)], range(len(case.shapes))
    for mapped in {tuple(slots), (0,), (slots[-1],)}:
        picked = [[(e if s in mapped else entries[0])[s] for s in slots] for e in entries]
        inputs = [
            np.stack([entry[s] for entry in picked], -1) if s in mapped else picked[0][s]
            for s in slots
        ]
        function = jax.vmap(case.function, tuple(-1 if s in mapped else None for s in slots))
        assert_allclose(jax.jit(function)(*inputs), [case.function(*entry) for entry in picked])


@named("max dilated", "lp 3", "conv mixed")
def test_nested_transforms_agree(case, x64):
    *others, last = case.arrays()

    def loss(x):
        return (abs(case.function(*others, x)) ** 3).sum()

    modes = (jax.jacfwd, jax.jacrev)
    first, *rest = jax.jit(lambda x: [f(g(loss))(x) for f in modes for g in modes])(last)
    assert abs(first).max() > 0
    for hessian in rest:
        assert_allclose(hessian, first, atol=1e-10)


@known_gradients
def test_known_gradients(function, values, expected):
    def both(x):
        return [mode(lambda x: function(x).sum())(x) for mode in (jax.grad, jax.jacfwd)]

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert_allclose(jax.jit(both)(np.float32(values)), [expected] * 2, rtol=1e-6)


@no_derivative
def test_no_derivative_raises(function):
    x = jnp.ones(4)
    with pytest.raises(NotImplementedError, match="no derivative"):
        jax.grad(lambda x: function(x).astype(float).sum())(x)
    constant = jax.grad(lambda x: (function(jax.lax.stop_gradient(x)) * x[:2]).sum())
    assert constant(x).tolist() == [1, 1, 0, 0]


def test_eager_gradient_matches_lax():
    x = jnp.asarray(np.random.default_rng(0).random((2, 3, 7, 6), np.float32))

    def theirs(x):
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 3, 3), (1, 1, 2, 2), "SAME")

    ours = partial(co.max_pool, kernel=3, stride=2, padding="same")
    assert_array_equal(ours(x), theirs(x))
    assert_allclose(*(jax.grad(lambda x, f=f: f(x).sum())(x) for f in (ours, theirs)))


def test_a_max_pools_gradient_uses_the_backward_kernel():
    program = str(jax.make_jaxpr(jax.grad(lambda x: co.max_pool(x, 2).sum()))(jnp.ones(4)))
    assert "max_pool_backward" in program and "scatter" not in program


def test_linear_transpose_scan_and_checkpoint():
    x, cols = jnp.arange(4.0), jnp.ones((2, 3))
    (folded,) = jax.linear_transpose(partial(co.im2col, kernel=2), x)(cols)
    assert folded.tolist() == [1, 2, 2, 1]
    for function in (partial(co.max_pool, kernel=2), partial(co.lp_pool, kernel=2)):
        with pytest.raises(NotImplementedError, match="not a linear map"):
            jax.linear_transpose(function, x)(x[:2])
    step = jax.checkpoint(lambda x, _: (co.max_pool(x, 2, stride=1, padding="same"), None))
    assert jax.grad(lambda x: jax.lax.scan(step, x, length=2)[0].sum())(x).tolist() == [0, 0, 1, 3]


@pytest.mark.parametrize("run", [jax.jit, lambda function: function], ids=["jit", "eager"])
def test_results_take_canonical_dtypes(run):
    x = jnp.array([1, 4, 2, 3], jnp.int32)

    def results(x):
        values, indices = co.max_pool(x.astype(jnp.bfloat16), 2, return_indices=True)
        unpooled = co.max_unpool(values, indices, (4,))
        return unpooled, indices, co.sum_pool(x.astype(jnp.uint8), 2), co.avg_pool(x, 2)

    assert [(result.dtype.name, result.tolist()) for result in run(results)(x)] == [
        ("bfloat16", [0, 4, 0, 3]),
        ("int32", [1, 3]),
        ("uint32", [5, 5]),
        ("float32", [2.5, 2.5]),
    ]


def test_other_arguments_may_be_lists_or_numpy_arrays():
    weight = np.array([[[1, 10]]], ">f4")
    assert isinstance(co.conv([[1, 2, 4]], weight, jnp.ones(1)), jax.Array)
    assert jax.grad(lambda bias: co.conv(jnp.ones((1, 3)), weight, [bias]).sum())(1.0) == 2


def test_errors():
    x = jnp.ones(2)
    with pytest.raises(TypeError, match="out= cannot be used with JAX"):
        co.max_pool(x, 2, out=np.empty(1, np.float32))
    with pytest.raises(OverflowError, match="jax_enable_x64"):
        co.sum_pool(jnp.full(2, 2**30, jnp.int32), 2)
    unpool = partial(co.max_unpool, indices=[0, 9], spatial_shape=(4,))
    with pytest.raises(IndexError, match="holds 9"):
        unpool(x)
    with pytest.raises(jax.errors.JaxRuntimeError, match="holds 9"):
        jax.jit(unpool)(x).block_until_ready()


def test_a_gradient_lowers_for_cuda():
    traced = jax.jit(jax.grad(lambda x: co.max_pool(x, 2).sum())).trace(jnp.ones(4))
    assert traced.lower(lowering_platforms=("cuda",)).as_text().count("gpu_callback") == 2


def test_an_empty_batch():
    x = jnp.ones((0, 2, 4, 4))
    assert co.im2col(x, 2).shape == (0, 2, 2, 2, 3, 3)
    assert jax.jit(jax.grad(lambda x: co.max_pool(x, 2).sum()))(x).shape == x.shape


def test_kernels_work_on_xlas_own_buffers(addresses):
    x = jnp.ones((2, 3, 17, 11))
    y = jax.jit(partial(co.max_pool, kernel=2, backend="reference"))(x).block_until_ready()
    assert addresses == {x.unsafe_buffer_pointer(), y.unsafe_buffer_pointer()}


SEVERAL_DEVICES = """
import jax, numpy as np, conv_ops as co
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

rng = np.random.default_rng(0)
x, weight = rng.random((4, 2, 8), np.float32), rng.random((3, 2, 3), np.float32)
def model(x, weight):
    return co.max_pool(co.conv(x, weight), (2,))
def gradients(function):
    return jax.jit(jax.grad(lambda x, weight: function(x, weight).sum(), (0, 1)))
expected = gradients(model)(x, weight)
for kind in (AxisType.Auto, AxisType.Explicit):
    mesh = jax.make_mesh((2,), ("n",), (kind,))
    with jax.set_mesh(mesh):
        split = jax.device_put(x, NamedSharding(mesh, P("n")))
        each = jax.shard_map(model, mesh=mesh, in_specs=(P("n"), P()), out_specs=P("n"))
        for function in (model, each):
            np.testing.assert_allclose(function(split, weight), model(x, weight), rtol=1e-5)
            for found, wanted in zip(gradients(function)(split, weight), expected):
                np.testing.assert_allclose(found, wanted, rtol=1e-5)
second = jax.devices()[1]
assert co.sum_pool(jax.device_put(np.arange(4), second), 2).devices() == {second}
assert co.max_pool(jax.device_put(np.arange(4), second), 2).devices() == {second}
"""


def test_sharded_arrays():
    settings = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    command = [sys.executable, "-c", SEVERAL_DEVICES]
    done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
