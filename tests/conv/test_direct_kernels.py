"""The `cpu` backend's direct kernels, against the `reference` backend's products."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import conv_ops as co
from conv_ops._cpu import isa


def every_result(grad, x, weight, bias, size, **options):
    axis = -1 if options.get("channels_last") else 1
    of_filters, of_channels = (None if bias is None else bias[: a.shape[axis]] for a in (grad, x))
    return (
        co.conv(x, weight, of_filters, **options),
        co.conv_transpose(grad, weight, of_channels, spatial_shape=size, **options),
        *co.conv_backward(grad, x, weight, **options)[:2],
    )


def layer(rng, batch, groups, size, kernel, last, dtype, depth=1, height=1, **options):
    """Return a function of a backend. Small integers make every sum exact."""
    options |= {"groups": groups, "channels_last": last}
    channels, filters = groups * depth, groups * height
    shapes = [(batch, channels, *size), (filters, depth, *kernel)]
    if last:
        shapes = [(batch, *size, channels), (*kernel, depth, filters)]
    x, weight = (rng.integers(-4, 5, shape).astype(dtype) for shape in shapes)
    bias = rng.integers(-4, 5, max(channels, filters)).astype(dtype)
    grad = rng.integers(-4, 5, co.conv(x, weight, **options).shape).astype(dtype)
    return lambda backend: every_result(grad, x, weight, bias, size, backend=backend, **options)


def assert_all_equal(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def check_on_each_instruction_set(run):
    expected, active = run("reference"), isa.active()
    try:
        for name in reversed(isa.supported()):
            isa.select(name)
            assert_all_equal(run("cpu"), expected)
    finally:
        isa.select(active)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_layers_match_the_reference(rank, last, dtype, dense, seed=0):
    rng = np.random.default_rng([rank, last, int(dtype[1]), seed])
    for _ in range(15):
        size = (*rng.integers(7, 11, rank - 1), rng.integers(7, (150, 70, 20)[rank - 1]))
        options = {
            "stride": rng.choice([1, 1, 2, 2, 3, 5], rank),
            "dilation": rng.choice([1, 1, 2], rank),
            "padding": rng.integers(-(rng.random() < 0.3), 5, (rank, 2)),
            "pad_mode": str(rng.choice(["constant", "constant", "constant", "reflect", "wrap"])),
            "rounding": str(rng.choice(["floor", "cover_all"])),
        }
        batch, groups = rng.integers(1, 4), rng.choice([1, 1, 2, 3] if dense else [1, 3, 8, 16, 21])
        if dense:
            options["depth"], options["height"] = rng.choice([1, 2, 3, 5, 13, 16, 35], 2)
        run = layer(rng, batch, groups, size, rng.integers(1, 4, rank), last, dtype, **options)
        check_on_each_instruction_set(run)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(
    ("batch", "depth", "height", "size", "kernel", "options"),
    [
        (2, 170, 20, (9, 11), (3, 3), {"padding": 1}),
        (1, 5, 530, (6, 7), (3, 3), {"padding": 1, "stride": 2}),
        (3, 1300, 50, (5, 4), (1, 1), {}),
        (2, 900, 9, (6, 5), (1, 1), {"stride": 2}),
        (40, 3, 18, (14, 15), (3, 3), {"padding": "same"}),
        (1, 2, 3, (4, 1500), (3, 5), {"padding": 2}),
        (1, 3, 4, (9000,), (700,), {"padding": 5}),
        (1, 4, 2, (70, 60), (3, 3), {"dilation": 25, "padding": "same"}),
        (2, 3, 70, (45, 47), (7, 7), {"stride": 2, "padding": 3}),
        (1, 2, 5, (1, 2), (2, 2), {"padding": 4, "stride": 4}),
    ],
)
def test_dense_layers_of_many_tiles_chunks_or_parts(
    batch, depth, height, size, kernel, options, last
):
    rng = np.random.default_rng(0)
    check_on_each_instruction_set(
        layer(rng, batch, 1, size, kernel, last, "f4", depth, height, **options)
    )


def test_a_dense_layer_whose_image_is_converted_in_blocks():
    rng = np.random.default_rng(0)
    x, weight = rng.integers(-4, 5, (3, 8, 200, 260)), rng.integers(-4, 5, (5, 8, 3, 3))
    strided, weight = x.astype("f4")[..., ::2], weight.astype("f4")
    grad = strided[:, :5]
    found = every_result(grad, strided, weight, None, (200, 130), padding=1)
    assert_all_equal(
        found, every_result(grad.copy(), strided.copy(), weight, None, (200, 130), padding=1)
    )


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(
    ("batch", "channels", "size", "kernel", "options"),
    [
        (1, 2, (150, 300), (3, 3), {"padding": 1}),
        (2, 1, (30_000,), (5,), {"stride": 2}),
        (2, 70, (30, 41), (3, 3), {"padding": 1, "stride": 2}),
        (3, 1100, (4, 5), (3, 3), {"padding": "same"}),
        (1, 17, (20, 23), (11, 13), {"padding": "same"}),
        (2, 17, (7, 7), (7, 7), {}),
        (2, 3, (90, 1), (3, 1), {}),
        (1, 17, (9, 60), (1, 3), {"dilation": 27, "stride": (2, 1)}),
        (1, 2, (1, 2), (2, 2), {"padding": 4, "stride": 4}),
    ],
)
def test_layers_of_many_tiles_or_odd_proportions(batch, channels, size, kernel, options, last):
    run = layer(np.random.default_rng(0), batch, channels, size, kernel, last, "f4", **options)
    assert_all_equal(run("cpu"), run("reference"))


def test_a_nan_stays_in_its_own_channel():
    x, weight = np.ones((1, 3, 5, 5), "f4"), np.ones((3, 1, 3, 3), "f4")
    x[0, 1] = np.nan
    for result in every_result(x, x, weight, None, (5, 5), groups=3, padding=1):
        assert np.isnan(result).reshape(3, -1).any(1).tolist() == [False, True, False]


@pytest.mark.parametrize("depth", [1] if isa.supported() == ("baseline",) else [1, 20, 40])
@pytest.mark.parametrize("last", [False, True])
def test_results_have_the_same_bits_at_any_thread_count(last, depth):
    x = np.random.default_rng(1).normal(size=(3, 40, 40, 40)).astype("f4")
    weight = x.ravel()[: 360 * depth].reshape((3, 3, depth, 40) if last else (40, depth, 3, 3))
    before, results = co.get_num_threads(), []
    try:
        for threads in (1, 7):
            co.set_num_threads(threads)
            options = {"groups": 40 // depth, "padding": 1, "channels_last": last}
            results.append(every_result(x, x, weight, None, (40, 40), **options))
    finally:
        co.set_num_threads(before)
    assert_all_equal(*results)


def test_no_columns_are_built():
    x, weight = np.ones((1, 8, 200, 200), "f4"), np.ones((8, 1, 3, 3), "f4")
    out = (np.empty_like(x), np.empty_like(weight), np.empty(8, "f4"))
    co.backends()
    tracemalloc.start()
    try:
        co.conv(x, weight, groups=8, padding=1, out=out[0])
        co.conv_backward(x, x, weight, groups=8, padding=1, out=out)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_transpose_spreads_an_infinite_weight_only_where_it_reaches(stride, groups, last):
    x = np.ones((1, 3, 2) if last else (1, 2, 3), "f4")
    weight = np.ones((3, 2 // groups, 2) if last else (2, 2 // groups, 3), "f4")
    weight[0, 0, 0] = np.inf
    options = {"stride": stride, "groups": groups, "channels_last": last}
    check_on_each_instruction_set(
        lambda name: [co.conv_transpose(x, weight, **options, backend=name)]
    )
    assert np.isinf(co.conv_transpose(x, weight, **options)).sum() == 3


WIDE_DILATION = """
import resource, numpy as np, conv_ops as co
co.set_num_threads(2)
x, weight = np.ones((1, 432, 34000)), np.ones((8, 432, 2))
co.conv(x[..., :9], weight)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
co.conv(x, weight, dilation=16383, padding=((16383, 0),))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""


@pytest.mark.resources
def test_a_wide_dilation_keeps_the_workspace_small():
    assert int(subprocess.check_output([sys.executable, "-c", WIDE_DILATION])) < 64 * 1024
