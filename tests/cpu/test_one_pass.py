"""Inputs of middling size, on which pools and col2im take their one-pass methods."""

import numpy as np
import pytest

import conv_ops as co
from conv_ops._cpu import isa

LAYOUTS = ("ncko", "nokc", "nkco", "ncok", "nock", "ckno")
PAD_MODES = ("constant", "constant", "edge", "reflect", "symmetric", "wrap")


def random_scene(rng, rank, cells):
    """Return an image's shape, a kernel and keywords."""
    kernel = rng.choice([1, 2, 2, 3, 3, 4, 5, 7], rank) if rank < 3 else rng.integers(1, 4, rank)
    channels, last = rng.choice([1, 1, 2, 3, 5, 16]), bool(rng.integers(2))
    size = [*rng.integers(14, 24, rank - 1), rng.choice([15, 33, 70, 257, 5000 // rank**3])]
    batch = cells // (np.prod(size) * channels) + 1
    options = {
        "stride": kernel if rng.random() < 0.3 else rng.choice([1, 2, 2, 3, 5], rank),
        "dilation": rng.choice([1, 1, 1, 2], rank),
        "padding": rng.integers(-(rng.random() < 0.2), 4, (rank, 2)) * (rng.random() < 0.7),
        "rounding": str(rng.choice(["floor", "ceil"])),
        "channels_last": last,
    }
    return (batch, *size, channels) if last else (batch, channels, *size), kernel, options


def small_numbers(rng, shape, dtype):
    """Sums of these are exact, so every order of adding them gives the same."""
    x = rng.integers(0 if np.dtype(dtype).kind == "u" else -9, 10, shape).astype(dtype)
    if x.dtype.kind == "f" and rng.random() < 0.4:
        x.flat[rng.integers(0, x.size, 30)] = rng.choice([np.nan, np.inf, -np.inf], 30)
    return x


def check(function, *arguments, **options):
    with np.errstate(all="ignore"):
        expected = function(*arguments, **options, backend="reference")
    for name in isa.supported():
        isa.select(name)
        found = function(*arguments, **options, backend="cpu")
        message = f"{name} {arguments[0].shape} {arguments[1:]} {options}"
        if expected.dtype.kind == "f":
            slack = np.finfo(expected.dtype).eps
            np.testing.assert_allclose(found, expected, slack, err_msg=message, strict=True)
        else:
            np.testing.assert_array_equal(found, expected, message, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "u1", "i2", "u4"])
@pytest.mark.parametrize("function", [co.max_pool, co.min_pool, co.sum_pool, co.avg_pool])
def test_short_windows(function, dtype, seed=0):
    rng = np.random.default_rng([seed, *function.__name__.encode(), *dtype.encode()])
    for rank in (1, 1, 2, 2, 2, 2, 2, 3):
        shape, kernel, options = random_scene(rng, rank, 20_000)
        if function is co.avg_pool:
            options["divisor"] = ("valid", "padded", "kernel", -3)[rng.integers(4)]
        if rng.random() < 0.15:
            options["nan_policy"] = "omit"
        check(function, small_numbers(rng, shape, dtype), kernel, **options)


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "u1"])
@pytest.mark.parametrize("function", [co.adaptive_max_pool, co.adaptive_avg_pool])
def test_short_adaptive_windows(function, dtype, seed=0):
    rng = np.random.default_rng([seed, *function.__name__.encode(), *dtype.encode()])
    for rank in (1, 1, 2, 2, 2, 3):
        shape, _, options = random_scene(rng, rank, 20_000)
        last = options["channels_last"]
        windows = [int(n / rng.uniform(0.7, 4)) for n in (shape[1:-1] if last else shape[2:])]
        check(function, small_numbers(rng, shape, dtype), windows, channels_last=last)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_col2im(layout, dtype, seed=0):
    rng = np.random.default_rng([seed, *layout.encode(), *dtype.encode()])
    for rank in (1, 2, 2, 2, 2, 2, 2, 3):
        shape, kernel, options = random_scene(rng, rank, 15_000)
        options |= {"layout": layout, "pad_mode": str(rng.choice(PAD_MODES))}
        columns = small_numbers(
            rng, co.im2col(np.zeros(shape, "u1"), kernel, **options).shape, dtype
        )
        size = shape[1:-1] if options["channels_last"] else shape[2:]
        check(co.col2im, columns, size, reduce=str(rng.choice(["sum", "sum", "mean"])), **options)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i4"])
def test_averages_of_integers_by_running_sums(dtype, seed=0):
    rng = np.random.default_rng([seed, *dtype.encode()])
    limits = np.iinfo(dtype)
    for width in (60, 131, 500, 4500):
        kernel = rng.integers(2, 8), rng.choice([2, 3, 9, 24])
        shape = (rng.integers(1, 3), 6000 // width + 14, width, rng.choice([1, 1, 3, 4]))
        x = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        options = {
            "padding": [rng.integers(-1, taps, 2) for taps in kernel],
            "divisor": str(rng.choice(["valid", "padded", "kernel"])),
            "dtype": rng.choice([None, dtype]),
        }
        check(co.avg_pool, x, kernel, stride=1, channels_last=True, **options)


def test_running_sums_over_windows_that_hold_only_padding():
    x = np.full((1, 30, 200, 1), 255, "u1")
    check(co.avg_pool, x, 9, stride=1, padding=(40, 4500), divisor="kernel", channels_last=True)


@pytest.mark.parametrize("function", [co.max_pool, co.avg_pool])
@pytest.mark.parametrize(("width", "rows"), [(64, (8, -8)), (4500, (20, 3))])
@pytest.mark.parametrize("stride", [1, 2])
def test_tiles_that_hold_only_padding(function, width, rows, stride):
    x = small_numbers(np.random.default_rng(0), (1, 1, 8, width), "f4")
    check(function, x, 3, stride=stride, padding=(rows, (0, 0)))


@pytest.mark.parametrize("huge", [np.inf, np.finfo("f4").max])
@pytest.mark.parametrize("stride", [1, 2])
def test_huge_values_are_not_taken_for_nan(huge, stride):
    x = np.random.default_rng(0).choice(np.array([-huge, huge, 0, 1], "f4"), (3, 2, 70, 90))
    check(co.max_pool, x, 3, stride=stride, padding=1)


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "u1", "i2", "i8"])
@pytest.mark.parametrize("channels", [1, 2, 3, 5])
def test_windows_that_are_runs(dtype, channels):
    rng = np.random.default_rng([channels, *dtype.encode()])
    for taps in (9, 16, 29, 70, 300):
        x = small_numbers(rng, (rng.integers(1, 7), rng.integers(2000, 4000), channels), dtype)
        options = {"stride": taps - rng.integers(3), "padding": rng.integers(taps + 9)}
        for function in (co.min_pool, co.sum_pool):
            check(function, x, (taps,), channels_last=True, **options)
        for function in (co.adaptive_max_pool, co.adaptive_avg_pool):
            check(function, x, (x.shape[1] // taps,), channels_last=True)
            check(function, np.resize(x, (23, taps, channels)), (1,), channels_last=True)


@pytest.mark.parametrize("dtype", ["f4", "f2", "u1"])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize(("layout", "last"), [("nokc", False), ("ncko", True)])
def test_col2im_that_transposes(layout, last, reduce, dtype):
    rng = np.random.default_rng([last, *reduce.encode(), *dtype.encode()])
    for channels, size in ((3, (40, 150)), (70, (9, 67)), (20, (900,))):
        options = {"layout": layout, "channels_last": last, "padding": 1}
        options |= {"stride": rng.choice([1, 1, 3, 4]), "pad_mode": str(rng.choice(PAD_MODES))}
        x = np.zeros((2, *size, channels) if last else (2, channels, *size), "u1")
        columns = small_numbers(rng, co.im2col(x, (3,) * len(size), **options).shape, dtype)
        check(co.col2im, columns, size, reduce=reduce, **options)
