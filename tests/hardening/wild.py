"""Random geometry far outside what networks use, and arrays laid out in every way."""

import math
from typing import NamedTuple

import numpy as np

import conv_ops as co

LIMIT = 2**60
HUGE = (2**15, 2**16 + 1, 2**31 - 1, 2**31, 2**32 + 1, 2**53 + 1, 2**58, LIMIT - 1, LIMIT)
# The reference backend does this much work quickly. No machine has memory for the other.
QUICK, IMPOSSIBLE = 30_000, 2**48


class Geometry(NamedTuple):
    batch: int
    channels: int
    channels_last: bool
    rounding: str
    axes: tuple[co.Axis, ...]

    def each(self, field):
        return tuple(getattr(axis, field) for axis in self.axes)

    def shape(self, field):
        if self.channels_last:
            return (self.batch, *self.each(field), self.channels)
        return (self.batch, self.channels, *self.each(field))

    def columns(self, layout):
        groups = {"n": (self.batch,), "c": (self.channels,)}
        groups |= {"k": self.each("kernel"), "o": self.each("windows")}
        return sum((groups[group] for group in layout), ())

    def cells(self, *fields):
        """The product of some fields, over all axes and at least one plane."""
        sizes = [max(size, 1) for field in fields for size in self.each(field)]
        return max(self.batch, 1) * max(self.channels, 1) * math.prod(sizes)

    @property
    def keywords(self):
        return {
            "stride": self.each("stride"),
            "dilation": self.each("dilation"),
            "padding": tuple((axis.before, axis.after) for axis in self.axes),
            "rounding": self.rounding,
            "channels_last": self.channels_last,
        }


def draw_geometry(rng, huge_kernels):
    """Return valid geometry with few windows over a small image."""
    while True:
        rank = rng.choice((1, 1, 1, 2, 2, 2, 2, 3, 3, 5, 8))
        rounding = rng.choice(("floor", "floor", "ceil", "cover_all"))
        axes = tuple(_draw_axis(rng, rank, rounding, huge_kernels) for _ in range(rank))
        batch, channels = rng.choices((0, 1, 2, 3, 17), (1, 30, 12, 8, 6), k=2)
        geometry = Geometry(batch, channels, rng.random() < 0.4, rounding, axes)
        taps = math.prod(min(a.kernel, a.size + 1) if huge_kernels else a.kernel for a in axes)
        if max(geometry.cells("size"), geometry.cells("windows") * taps) <= QUICK:
            return geometry


def _draw_axis(rng, rank, rounding, huge_kernels):
    most = 2 if rank > 3 else 70 if rng.random() < 0.25 else 6

    def number(share):
        return rng.choice(HUGE) if rng.random() < share else rng.randint(1, rng.randint(1, most))

    while True:
        size = rng.randint(rng.random() > 0.05, most)
        kernel, stride, dilation = number(0.3 * huge_kernels), number(0.25), number(0.2)
        axis = co.Axis(size, rng.randint(1, most), kernel, stride, dilation)
        # Most draws put some tap on the data, however far apart the taps are.
        tap = rng.randrange(axis.windows) * stride + rng.randrange(kernel) * dilation
        before = rng.choice((0, tap, tap, tap, axis.span - 1, number(0.5), -number(0.2)))
        before += rng.choice((0, 0, 0, 1, -1, -rng.randint(0, size)))
        after = axis.reach - size - before + rng.choice((0, 0, -1, rng.randrange(stride)))
        keywords = {"stride": stride, "dilation": dilation, "rounding": rounding}
        try:
            windows = co.output_size(size, kernel, padding=((before, after),), **keywords)
        except ValueError:
            continue
        return axis._replace(windows=windows, before=before, after=after)


def draw_values(rng, shape, dtype):
    """Return small whole numbers, so that every order of summation gives the same sum."""
    values = np.random.default_rng(rng.getrandbits(32)).integers(0, 5, shape).astype(dtype)
    if values.dtype.kind in "if":
        values -= 2
    if values.dtype.kind == "f" and values.size and rng.random() < 0.1:
        values.flat[rng.randrange(values.size)] = np.nan
    return values


def scrambled(rng, array):
    """Return a writable copy with odd strides, alignment or byte order."""
    match rng.randrange(7):
        case 0:
            copy = np.flip(np.empty_like(array))
        case 1:
            order = rng.sample(range(array.ndim), array.ndim)
            copy = np.empty_like(array.transpose(order), order="C").transpose(np.argsort(order))
        case 2:
            copy = np.empty(array.shape, [("gap", "u1", 3), ("item", array.dtype)])["item"]
        case 3:
            copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
        case 4:
            copy = np.empty(array.shape, array.dtype.newbyteorder())
        case _:
            copy = np.empty_like(array)
    copy[...] = array
    return copy


def assert_same(actual, expected):
    assert actual.shape == expected.shape
    assert actual.dtype.newbyteorder("=") == expected.dtype
    if expected.dtype.kind != "f":
        assert np.array_equal(actual, expected), (actual, expected)
    elif not np.array_equal(actual, expected, equal_nan=True):
        error = 16 * np.finfo(expected.dtype).eps
        largest = float(np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max())
        np.testing.assert_allclose(actual, expected, error, error * max(largest, 1))
