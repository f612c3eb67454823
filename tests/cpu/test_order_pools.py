"""Medians and modes on inputs large enough for every method, and for many tiles."""

import ctypes
import itertools
import math
import mmap

import ml_dtypes
import numpy as np
import pytest

import conv_ops as co
from conv_ops._cpu import isa

DTYPES = [
    *(np.bool_, np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.uint64, np.int64),
    *(np.float16, ml_dtypes.bfloat16, np.float32, np.float64),
]
GEOMETRIES = {
    "3x3": ((1, 2, 70, 301), (3, 3), {"stride": 1, "padding": 1}),
    "5x5": ((2, 40, 150), (5, 5), {"stride": 1}),
    "2x2": ((2, 131, 275), (2, 2), {"rounding": "ceil"}),
    "2x2x2": ((9, 22, 270), (2, 2, 2), {}),
    "4x4": ((3, 41, 300), (4, 4), {"padding": 1}),
    "counted": ((30, 140), (6, 7), {"stride": (1, 2), "padding": 3}),
    "colour": ((2, 30, 50, 3), (3, 3), {"stride": 1, "padding": 1, "channels_last": True}),
    "channels": ((1, 9, 11, 70), (2, 2), {"channels_last": True}),
    "dense": ((34, 150), (17, 16), {"stride": 1, "padding": "same"}),
    "dense colour": ((36, 40, 2), (17, 17), {"stride": 1, "channels_last": True}),
    "dilated": ((40, 170), (9, 31), {"stride": (1, 2), "dilation": (2, 3), "padding": (3, 20)}),
    "tall": ((2, 600, 3), (270, 1), {"stride": 1, "padding": (9, 0)}),
    "cropped": ((1, 1, 1500), (301,), {"stride": 1, "padding": ((-7, 100),)}),
    "volume": ((10, 11, 30), (7, 7, 7), {"stride": 1, "padding": 1}),
    "blocks": ((2, 70, 90), (32, 30), {"rounding": "ceil"}),
    "global": ((3, 100, 120), (100, 120), {}),
    "small planes": ((5, 30, 7, 7), (7, 7), {}),
    "past the data": ((9, 12), (2001, 3001), {"stride": 1, "padding": "same"}),
}


def sample(rng, shape, dtype, few):
    """Any bits but NaN's, or a few such values repeated."""
    size = np.dtype(dtype).itemsize
    values = rng.integers(0, 2 if dtype is np.bool_ else 256, (*shape, size), np.uint8)
    values = values.view(dtype)[..., 0]
    with np.errstate(invalid="ignore"):
        values[values != values] = 0
    return rng.choice(values.ravel()[:5], shape) if few else values


def check(pool, x, kernel, **options):
    expected = pool(x, kernel, backend="reference", **options)
    for name in isa.supported():
        isa.select(name)
        actual = pool(x, kernel, backend="cpu", **options)
        assert actual.dtype == expected.dtype
        np.testing.assert_array_equal(np.ma.getmaskarray(actual), np.ma.getmaskarray(expected))
        wide = actual.dtype if actual.dtype.kind in "biu" else np.float64
        got, want = (np.ma.filled(result, 0).astype(wide) for result in (actual, expected))
        np.testing.assert_array_equal(got, want, err_msg=name)


@pytest.mark.parametrize("pool", [co.median_pool, co.mode_pool])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_agrees_with_the_reference(pool, geometry):
    shape, kernel, options = GEOMETRIES[geometry]
    number = list(GEOMETRIES).index(geometry)
    rng = np.random.default_rng(number)
    for turn, dtype in enumerate([np.uint8, *DTYPES[number % 4 :: 4]]):
        check(pool, sample(rng, shape, dtype, (turn + number) % 2), kernel, **options)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_nans_and_masks(geometry):
    shape, kernel, options = GEOMETRIES[geometry]
    number = list(GEOMETRIES).index(geometry)
    rng = np.random.default_rng(number)
    x = sample(rng, shape, DTYPES[-1 - number % 4], number % 3 == 0)
    x.flat[rng.integers(0, x.size, 2)] = np.nan
    mask = rng.random(shape) < 0.4
    mask.flat[: x.size // 2] = True
    check(co.median_pool, x, kernel, **options)
    check(co.mode_pool, np.ma.array(x, mask=mask), kernel, **options)
    check(co.median_pool, np.ma.array(sample(rng, shape, np.int8, 0), mask=mask), kernel, **options)
    x[mask] = np.nan
    check(co.median_pool, x, kernel, nan_policy="omit", **options)


@pytest.mark.parametrize("kernel", [(2, 2), (2, 4), (3, 3), (5, 5)])
def test_networks_order_every_pattern_of_row_counts(kernel):
    """A network that sorts rows first sees a 0/1 window only as the ones in each row."""
    rows, columns = kernel
    ones = np.indices([columns + 1] * rows).reshape(rows, -1).T
    windows = np.random.default_rng(0).permuted(np.arange(columns) < ones[..., None], axis=2)
    x = np.moveaxis(windows, 0, -1).astype(np.uint8) * 2
    medians = co.median_pool(x, kernel, channels_last=True, backend="cpu")
    np.testing.assert_array_equal(medians[0, 0], np.median(x, axis=(0, 1)))


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_modes_of_labels(geometry):
    shape, kernel, options = GEOMETRIES[geometry]
    number = list(GEOMETRIES).index(geometry)
    rng = np.random.default_rng(number)
    for dtype in [np.uint8, *DTYPES[number % 4 :: 4]]:
        labels = np.array([0, 3, 127, 255][: 3 if dtype is np.int8 else 4]).astype(dtype)
        x = np.sort(rng.choice(labels, shape), axis=-1) if number % 2 else rng.choice(labels, shape)
        check(co.mode_pool, x, kernel, **options)


@pytest.mark.parametrize(
    ("dtype", "stray"), [("i1", -1), ("i8", 256), ("u8", 2**64 - 1), ("f4", 0.5), ("f8", np.nan)]
)
def test_a_late_value_that_is_no_label(dtype, stray):
    x = np.random.default_rng(0).integers(0, 3, (200, 200)).astype(dtype)
    x[-8:, -8:] = stray
    check(co.mode_pool, x, 9, stride=1, padding=4)


def test_a_mode_counts_both_zeros_as_one_value():
    x = np.tile(np.array([0.0, -0.0, -1, -1, 0.0], np.float32), 400)
    for kernel in (5, 2000):
        assert not co.mode_pool(x, kernel, backend="cpu").any()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_large_window_is_the_same_across_the_seams_of_tiles(dtype):
    x = np.random.default_rng(0).integers(0, 256, (330, 350)).astype(dtype)
    medians = co.median_pool(x, 17, stride=1, backend="cpu")
    windows = np.lib.stride_tricks.sliding_window_view(x, (17, 17))
    for part in (np.s_[::45, :], np.s_[:, ::45]):
        np.testing.assert_array_equal(medians[part], np.median(windows[part], axis=(2, 3)))


@pytest.mark.parametrize("pool", [co.median_pool, co.mode_pool])
@pytest.mark.parametrize("clusters", [3, 200])
def test_wide_keys_that_differ_only_in_their_low_bits(pool, clusters):
    rng = np.random.default_rng(0)
    x = rng.choice(rng.integers(-(2**62), 2**62, clusters), 2000) + rng.integers(0, 300, 2000)
    check(pool, x, 301, stride=1)
    check(pool, x, 2000)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_reads_nothing_beyond_the_array(geometry):
    """The array ends, and then starts, at a page that cannot be read."""
    shape, kernel, options = GEOMETRIES[geometry]
    size = math.prod(shape) * 4
    pages = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, pages + 2 * mmap.PAGESIZE), np.uint8)
    for guard in (memory, memory[-mmap.PAGESIZE :]):
        address = ctypes.c_void_p(guard.ctypes.data)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    usable = memory[mmap.PAGESIZE : -mmap.PAGESIZE]
    usable[:] = 1
    for name, dtype in itertools.product(isa.supported(), (np.uint8, np.float32)):
        isa.select(name)
        items = usable.view(dtype)
        for part in (items[: size // 4], items[-size // 4 :]):
            for pool in (co.median_pool, co.mode_pool):
                assert (
                    pool(part.reshape(shape), kernel, backend="cpu", **options) == items[0]
                ).all()
