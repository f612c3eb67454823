"""The backend against the conformance suite, and what it declines."""

from itertools import permutations

import numpy as np
import pytest

import conv_ops as co
from conv_ops.testing import FUNCTIONS, Case, Sample, cases, check_backend, check_case

FLOATS = ("float32", "float16", "bfloat16")
UNIMPLEMENTED = ("median_pool", "mode_pool")
IMPLEMENTED = [name for name in FUNCTIONS if name not in UNIMPLEMENTED]


def test_the_whole_suite_passes_or_is_declined():
    assert check_backend("webgpu", count=300).passed > 80


@pytest.mark.parametrize("function", IMPLEMENTED)
def test_no_float_case_is_declined(function):
    for case in cases(1, 45, functions=[function], dtypes=FLOATS):
        if case.options.get("dtype", "float32") in FLOATS:
            check_case(case, "webgpu")


def test_copies_take_every_dtype():
    assert check_backend("webgpu", count=120, functions=["im2col", "max_unpool"]).passed > 100
    assert check_backend("webgpu", count=60, functions=["im2col"], seed=2).declined == 0


@pytest.mark.parametrize("dtype", ["S3", "U2", "M8[s]", "u1,<i2,<f4"])
def test_im2col_copies_items_of_odd_sizes(dtype):
    x = np.arange(1, 36).astype(dtype).reshape(5, 7)
    want = co.im2col(x, 3, padding=1, backend="reference")
    assert co.im2col(x, 3, padding=1, backend="webgpu").tobytes() == want.tobytes()


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("layout", ["".join(order) for order in permutations("ncko")])
def test_every_layout_there_and_back(layout, channels_last, rng):
    x = rng.integers(-9, 9, (2, 5, 6, 7)).astype(np.float32)
    sizes = x.shape[1:3] if channels_last else x.shape[2:]
    options = {"layout": layout, "channels_last": channels_last, "stride": (1, 2), "padding": 1}
    cols = co.im2col(x, (2, 3), **options, backend="webgpu")
    np.testing.assert_array_equal(cols, co.im2col(x, (2, 3), **options, backend="reference"))
    np.testing.assert_array_equal(
        co.col2im(cols, sizes, **options, backend="webgpu"),
        co.col2im(cols, sizes, **options, backend="reference"),
    )


@pytest.mark.parametrize("function", ["im2col", "max_pool", "lp_pool"])
def test_the_highest_rank(function):
    check_case(Case(function, Sample((2, 2, *[3] * 8), "float32"), (2,) * 8, stride=1), "webgpu")


@pytest.mark.parametrize(
    "geometry",
    [
        {"stride": 2**40, "padding": 2**40},
        {"stride": 1, "dilation": 2**32 + 1, "padding": ((2**32, 0),)},
        {"stride": 2**33 + 1, "dilation": 2**33, "padding": 2**34},
    ],
)
def test_positions_past_32_bits(geometry):
    x = Sample((2, 2, 9), "float32")
    windows = co.output_size((9,), (2,), **geometry)
    for function in ("im2col", "max_pool", "avg_pool"):
        check_case(Case(function, x, (2,), **geometry), "webgpu")
    grad, cols = Sample((2, 2, *windows), "float32"), Sample((2, 2, 2, *windows), "float32")
    check_case(Case("avg_pool_backward", grad, (9,), (2,), **geometry), "webgpu")
    check_case(Case("col2im", cols, (9,), **geometry), "webgpu")


@pytest.mark.parametrize(
    ("function", "dtype", "options", "reason"),
    [
        ("max_pool", "float64", {}, "not float64; convert to float32"),
        ("avg_pool", "uint8", {}, "not uint8"),
        ("sum_pool", "float32", {"dtype": "float64"}, "not float64"),
        ("sum_pool", "complex64", {}, "move the data to the host"),
        ("median_pool", "float32", {}, "does not implement median_pool"),
    ],
)
def test_declines_with_a_reason(function, dtype, options, reason):
    with pytest.raises(co.UnsupportedError, match=reason):
        getattr(co, function)(np.ones((4, 4), dtype), 2, **options, backend="webgpu")
