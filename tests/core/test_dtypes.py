"""The dtype table, rounding, and pad values."""

import warnings

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e5m2
from numpy.testing import assert_array_equal

import conv_ops as co

pytestmark = pytest.mark.usefixtures("on_each_backend")

# The input's dtype, then that of its sums, then that of its averages.
TABLE = [
    ("bool", "int64", "float32"),
    ("int8", "int64", "float32"),
    ("int16", "int64", "float32"),
    ("int32", "int64", "float64"),
    ("int64", "int64", "float64"),
    ("longlong", "int64", "float64"),
    ("uint8", "uint64", "float32"),
    ("uint16", "uint64", "float32"),
    ("uint32", "uint64", "float64"),
    ("uint64", "uint64", "float64"),
    *((name, name, name) for name in ("float16", bfloat16, "float32", "float64")),
]


@pytest.mark.parametrize(("dtype", "sums", "averages"), TABLE)
def test_result_dtypes(dtype, sums, averages):
    x, cols, at = np.ones(4, dtype), np.ones((2, 3), dtype), [0, 2]
    kept = [pool(x, 2) for pool in (co.im2col, co.max_pool, co.min_pool, co.median_pool)]
    kept += [co.mode_pool(x, 2), co.adaptive_max_pool(x, 3), co.max_unpool(x[:2], at, (4,))]
    kept += [co.col2im(cols, (4,), reduce="max")]
    added = [co.sum_pool(x, 2), co.col2im(cols, (4,)), co.max_pool_backward(x[:2], at, (4,), 2)]
    divided = [co.avg_pool(x, 2), co.lp_pool(x, 2), co.adaptive_avg_pool(x, 3)]
    divided += [co.col2im(cols, (4,), reduce="mean"), co.avg_pool_backward(x[:2], (4,), 2)]
    divided += [co.lp_pool_backward(x[:2], x, 2), co.adaptive_avg_pool_backward(x, (3,))]
    for results, want in ((kept, dtype), (added, sums), (divided, averages)):
        assert {result.dtype for result in results} == {np.dtype(want)}
    assert co.max_pool(x, 2, return_indices=True)[1].dtype == np.int64


@pytest.mark.parametrize(("dtype", "real"), [("complex64", "float32"), ("complex128", "float64")])
def test_complex_works_wherever_no_order_is_needed(dtype, real):
    x = np.array([3j, 4, 1 + 1j, 1 - 1j], dtype)
    assert_array_equal(co.sum_pool(x, 2), np.array([4 + 3j, 2], dtype), strict=True)
    assert_array_equal(co.avg_pool(x, 2), np.array([2 + 1.5j, 1], dtype), strict=True)
    assert_array_equal(co.lp_pool(x[:2], 2, p=1), np.array([7], real), strict=True)
    assert np.isnan(co.lp_pool(np.array([complex(np.inf, np.nan)], dtype), 1))
    for pool in (co.max_pool, co.min_pool, co.median_pool, co.mode_pool, co.adaptive_max_pool):
        with pytest.raises(TypeError, match="no order"):
            pool(x, 2)
    with pytest.raises(TypeError, match="no order"):
        co.col2im(co.im2col(x, 2), (4,), reduce="max")


@pytest.mark.parametrize(
    "dtype",
    ["S3", "U5", "V7", "M8[ms]", "m8[D]", "longdouble", "clongdouble", "i2,f8", float8_e5m2],
)
def test_im2col_copies_the_bits_of_any_fixed_size_dtype(dtype):
    size = np.dtype(dtype).itemsize
    raw = np.random.default_rng(0).integers(1, 256, (3, 40, size), np.uint8)
    cols = co.im2col(raw.view(dtype)[..., 0], (3,), padding=1, layout="ncok")
    want = np.lib.stride_tricks.sliding_window_view(np.pad(raw, ((0, 0), (1, 1), (0, 0))), 3, 1)
    assert cols.dtype == dtype
    assert cols.tobytes() == want.swapaxes(-1, -2).tobytes()


@pytest.mark.parametrize("dtype", ["U1", "M8[s]", "i2,f8", float8_e5m2, object])
def test_pools_refuse_other_dtypes(dtype):
    for pool in (co.max_pool, co.avg_pool):
        with pytest.raises(TypeError, match=r"x has dtype.*astype"):
            pool(np.zeros(4, dtype), 2)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("uint8", 255),
        ("uint8", 7.0),
        ("uint64", 2**64 - 1),
        ("int64", 2**53 + 1),
        ("bool", 1),
        ("float32", 0.1),
        ("float32", -0.0),
        ("float32", np.complex64(2)),
        ("float16", np.nan),
        (bfloat16, -np.inf),
        ("complex64", 1j),
        ("U2", "ab"),
        ("M8[s]", np.datetime64("NaT")),
        ("M8[s]", np.datetime64("2020-01-01")),
        ("i2,f8", (1, 2.5)),
    ],
)
def test_pad_value_is_stored(dtype, value):
    padded = co.im2col(np.ones(1, dtype), 1, padding=1, pad_value=value)
    wanted = value.real if isinstance(value, np.complex64) else value
    assert padded[0, :1].tobytes() == np.array(wanted, dtype).tobytes()


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *(("uint8", value) for value in (256, -1, 0.5, np.nan, np.int64(300), "1", None, [1, 2])),
        *(("float32", value) for value in (1e39, 1e-60, 1j, np.complex64(1j), "1", None)),
        ("float32", np.ma.masked),
        ("float16", 70000),
        ("int64", 2**63),
        ("bool", 2),
        ("U2", "abc"),
        ("M8[D]", np.datetime64("2020-01-01T12")),
    ],
)
def test_a_pad_value_that_does_not_fit_is_refused(dtype, value):
    with warnings.catch_warnings(action="error"), pytest.raises(ValueError, match="pad_value="):
        co.im2col(np.ones(1, dtype), 1, padding=1, pad_value=value)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_integer_means_round_half_to_even_without_overflow(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([high, high, high, high - 1, low, low + 1, low + 1, low + 2], dtype)
    want = np.array([high, high - 1, low, low + 2], dtype)
    assert_array_equal(co.avg_pool(x, 2, dtype=dtype), want, strict=True)
    assert_array_equal(co.adaptive_avg_pool(x, 4, dtype=dtype), want, strict=True)
    assert_array_equal(co.median_pool(x, 2), want, strict=True)


@pytest.mark.parametrize("dtype", ["float16", bfloat16])
def test_half_types_accumulate_in_float32(dtype):
    ones = np.ones(4096, dtype)
    assert co.sum_pool(ones, 4096) == 4096
    assert co.lp_pool(ones, 4096) == 64
    assert co.col2im(ones[None], (1,), pad_mode="wrap", padding=((0, 4095),)) == 4096
    assert co.avg_pool(np.full(2, 49152, dtype), 2) == 49152


@pytest.mark.parametrize(
    ("pool", "x", "options"),
    [
        (co.sum_pool, np.uint8([200, 100]), {"dtype": "uint8"}),
        (co.sum_pool, np.int64([2**62, 2**62]), {"dtype": "int64"}),
        (co.sum_pool, np.uint64([2**63, 2**63]), {"dtype": "uint64"}),
        (co.avg_pool, np.int8([-1, -3]), {"dtype": "uint8"}),
        (co.avg_pool, np.uint8([200, 200]), {"dtype": "uint8", "divisor": 1}),
        (co.avg_pool, np.uint8([2, 2]), {"dtype": "uint8", "divisor": -1}),
        (co.avg_pool, [255.5, 255.5], {"dtype": "uint8"}),
        (co.avg_pool, [np.nan, 1], {"dtype": "int32"}),
        (co.sum_pool, [np.inf, 1], {"dtype": "int64"}),
    ],
)
def test_a_result_that_the_requested_dtype_cannot_hold_raises(pool, x, options):
    out = np.full(1, 7, options["dtype"])
    with pytest.raises(OverflowError, match=f"dtype='{options['dtype']}' cannot hold"):
        pool(x, 2, out=out, **options)
    assert out == 7
