"""Every function gives the in-memory result, on random geometry and random chunks."""

import os

import dask
import dask.array as da
import numpy as np
import pytest

import conv_ops as co

SEEDS = range(int(os.environ.get("CONV_OPS_DASK_CASES", 60)))
PAD_MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]


class Case:
    """A random input and geometry in which at least one window fits."""

    def __init__(self, seed, masked=False):
        self.rng, self.masked = np.random.default_rng(seed), masked
        rank = self.pick(1, 1, 2, 2, 2, 3)
        self.last = self.pick(False, True)
        self.batch = self.pick((), (2,), (3,), (3, 2))
        self.channel = (
            self.pick((1,), (2,), (3,)) if self.batch or self.last else self.pick((), (2,))
        )
        while not self._draw_geometry(rank):
            pass
        groups = (self.size, self.channel) if self.last else (self.channel, self.size)
        self.shape = self.batch + sum(groups, ())
        self.budget = self.pick("128MiB", "128MiB", "600B")

    def _draw_geometry(self, rank):
        def ints(low, high):
            return tuple(self.rng.integers(low, high + 1, rank).tolist())

        self.size, self.kernel = ints(1, (40, 16, 7)[rank - 1]), ints(1, (6, 4, 3)[rank - 1])
        uneven = tuple(zip(ints(-2, 5), ints(-2, 5), strict=True))
        geometry = {
            "stride": self.pick(1, ints(1, 4), self.kernel),
            "dilation": self.pick(1, 1, ints(1, 3)),
            "padding": self.pick(0, 1, "same", "same_lower", uneven, uneven),
            "rounding": self.pick("floor", "ceil", "cover_all"),
        }
        self.geometry = geometry | {"channels_last": self.last}
        try:
            co.im2col(np.zeros(self.size), self.kernel, pad_mode="edge", **geometry)
        except ValueError:
            return False
        return True

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def data(self, shape=None, dtype=None, nan=False):
        """Few distinct values, so that windows tie."""
        dtype = np.dtype(dtype or self.pick("f4", "f8", "u1", "i2", ">f4"))
        x = self.rng.integers(0 if dtype.kind == "u" else -4, 5, shape or self.shape).astype(dtype)
        if nan and dtype.kind == "f":
            x[self.rng.random(x.shape) < self.pick(0, 0.05, 0.9)] = np.nan
        if self.masked:
            return np.ma.MaskedArray(x, self.rng.random(x.shape) < self.pick(0.1, 0.9))
        return x

    def chunked(self, array):
        """Ragged chunks, some of one cell and some of none."""
        chunks, left = [], 24
        for length in array.shape[::-1]:
            cuts = self.rng.integers(0, length + 1, self.pick(0, 1, 1, 2, 3, 7) % left)
            chunks.append(tuple(np.diff([0, *sorted(cuts), length]).tolist()))
            left = max(left // len(chunks[-1]), 1)
        return da.from_array(array, tuple(chunks[::-1]), asarray=False)

    def check(self, function, arrays, *arguments, **options):
        with dask.config.set({"array.chunk-size": self.budget}):
            try:
                expected = function(*arrays, *arguments, **options)
            except ValueError as error:
                with pytest.raises(type(error)):
                    dask.compute(function(*map(self.chunked, arrays), *arguments, **options))
                return None
            lazy = function(*map(self.chunked, arrays), *arguments, **options)
        pairs = zip(lazy, expected, strict=True) if type(lazy) is tuple else [(lazy, expected)]
        for found, wanted in pairs:
            assert_matches(found, wanted)
        return expected


def assert_matches(lazy, expected):
    """Compare chunk by chunk, since joining them could hide a wrong shape or dtype."""
    assert (lazy.shape, lazy.dtype, type(lazy._meta)) == (
        expected.shape,
        expected.dtype,
        type(expected),
    )
    blocks = dask.compute(*lazy.to_delayed(optimize_graph=False).ravel(), scheduler="sync")
    for index, block in zip(da.core.slices_from_chunks(lazy.chunks), blocks, strict=True):
        wanted = expected[index]
        assert (block.shape, block.dtype, type(block)) == (wanted.shape, wanted.dtype, type(wanted))
        assert np.array_equal(np.ma.getmaskarray(block), np.ma.getmaskarray(wanted))
        found, wanted = np.ma.filled(block, 0), np.ma.filled(wanted, 0)
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)
        else:
            np.testing.assert_array_equal(found, wanted)


@pytest.fixture(params=SEEDS)
def case(request):
    return Case([request.param, *request.function.__name__.encode()], request.param % 4 == 3)


@pytest.fixture
def plain(case):
    case.masked = False
    return case


def pool_options(case, pool):
    options = {}
    if pool is not co.mode_pool:
        options["nan_policy"] = case.pick("propagate", "omit")
    if pool is co.avg_pool:
        options["divisor"] = case.pick("valid", "padded", "padded", "kernel", 3)
        options["dtype"] = case.pick(None, None, "i2")
    if pool is co.lp_pool:
        options["p"] = case.pick(1, 2, 3.5, np.inf)
    return options


POOLS = (co.max_pool, co.min_pool, co.sum_pool, co.avg_pool, co.avg_pool, co.lp_pool)


def test_pools(case):
    pool = case.pick(*POOLS, co.median_pool, co.mode_pool)
    options = pool_options(case, pool) | case.geometry
    case.check(pool, [case.data(nan=True)], case.kernel, **options)


def test_pools_with_a_pad_mode(case):
    pool, mode = case.pick(*POOLS, co.median_pool, co.mode_pool), case.pick(*PAD_MODES)
    options = {"pad_mode": mode, "pad_value": 3 * (mode == "constant")} | case.geometry
    case.check(pool, [case.data()], case.kernel, **options, **pool_options(case, pool))


def test_indices_and_what_takes_them(case):
    pool, x = case.pick(co.max_pool, co.min_pool), case.data(nan=True)
    options = pool_options(case, pool) | case.geometry
    values, indices = case.check(pool, [x], case.kernel, return_indices=True, **options)
    grad = case.data(values.shape)
    case.check(co.max_pool_backward, [grad, indices], case.size, case.kernel, **case.geometry)
    case.check(co.max_unpool, [grad, indices], case.size, channels_last=case.last)


def test_unpool_with_indices_from_anywhere(case):
    size = tuple(case.rng.integers(1, 12, len(case.size)).tolist())
    indices = case.rng.integers(-1, np.prod(size), case.shape).astype(case.pick("i8", "i2"))
    case.check(co.max_unpool, [case.data(), indices], size, channels_last=case.last)


def test_adaptive_pools_and_gradients(case):
    x, last = case.data(nan=True), {"channels_last": case.last}
    size = tuple(case.pick(None, 1, int(case.rng.integers(1, 2 * n + 1))) for n in case.size)
    case.check(co.adaptive_avg_pool, [x], size, dtype=case.pick(None, "i2"), **last)
    _, indices = case.check(co.adaptive_max_pool, [x], size, return_indices=True, **last)
    case.masked = False
    grad = case.data(indices.shape)
    case.check(co.adaptive_max_pool_backward, [grad, indices], case.size, **last)
    case.check(co.adaptive_avg_pool_backward, [grad], case.size, **last)


def test_windows_larger_than_the_chunks(case):
    case.budget, pool = "1B", case.pick(*POOLS)
    kernel = tuple(case.pick(n, n // 2 + 1, n + 1) for n in case.size)
    options = pool_options(case, pool) | {"rounding": "ceil", "channels_last": case.last}
    if pool in (co.max_pool, co.min_pool):
        options["return_indices"] = True
    case.check(pool, [case.data(nan=True)], kernel, padding=case.pick(0, 1), **options)


def test_average_and_norm_gradients(plain):
    x = plain.data()
    grad = plain.data(co.max_pool(x, plain.kernel, **plain.geometry).shape, plain.pick(None, "c8"))
    options = {"divisor": plain.pick("valid", "padded", "kernel", -2)} | plain.geometry
    plain.check(co.avg_pool_backward, [grad], plain.size, plain.kernel, **options)
    options = {"p": plain.pick(1, 2, np.inf)} | plain.geometry
    plain.check(co.lp_pool_backward, [grad.real, x], plain.kernel, **options)


@pytest.mark.parametrize("pad_mode", ["constant", None])
def test_im2col_and_col2im(case, pad_mode):
    options = case.geometry | {
        "layout": "".join(case.rng.permutation(list("ncko"))),
        "pad_mode": pad_mode or case.pick(*PAD_MODES[1:], "wrap"),
    }
    cols = case.check(co.im2col, [case.data()], case.kernel, pad_value=bool(pad_mode), **options)
    options["reduce"] = case.pick("sum", "mean", "max")
    if options["reduce"] == "mean":
        options["weights"] = case.pick(None, case.rng.random(case.kernel) + 0.5)
    case.check(co.col2im, [case.data(cols.shape)], case.size, **options)


def test_convolutions(plain):
    channels = (*plain.channel, 1)[0]
    groups = plain.pick(1, channels)
    filters, depth = groups * plain.pick(1, 2), channels // groups
    shape = (*plain.kernel, depth, filters) if plain.last else (filters, depth, *plain.kernel)
    x, weight = plain.data(), plain.data(shape)
    options = {"groups": groups, "pad_mode": plain.pick(*PAD_MODES)} | plain.geometry
    y = plain.check(co.conv, [x, weight, plain.data((filters,))], **options)
    grad, bias = plain.data(y.shape), plain.data((channels,))
    plain.check(co.conv_transpose, [grad, weight, bias], spatial_shape=plain.size, **options)
    plain.check(co.conv_backward, [grad, x, weight], **options)
