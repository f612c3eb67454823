"""Indices, their gradient, unpooling and the average's gradient, on inputs of many tiles."""

from contextlib import suppress

import numpy as np
import pytest

import conv_ops as co
from conv_ops._cpu import isa

LAST = {"channels_last": True}
SLIDING = [
    ((7, 30, 17, 19), (2, 2), {}),
    ((300, 410), (3, 3), {"stride": 2, "padding": 1}),
    ((3, 9, 40, 37), (5, 5), {"stride": 1, "padding": 2}),
    ((2, 150, 90, 3), (3, 2), {"stride": 2, "padding": 3, **LAST}),
    ((2, 45, 70, 37), (3, 3), {"stride": (1, 3), "padding": 1, **LAST}),
    ((400, 190), (3, 3), {"stride": (5, 2), "dilation": (2, 3), "padding": ((-90, 40), (0, 1))}),
    ((2, 1, 70001), (4,), {"stride": 3, "rounding": "ceil", "padding": ((5, -3000),)}),
    ((1, 40000, 2), (31,), {"stride": 17, "padding": 15, **LAST}),
    ((1, 1, 20000, 3), (2, 2), {"stride": 1, "padding": 1}),
    ((70, 40, 35), (2, 3, 4), {"stride": (3, 1, 4), "dilation": (2, 1, 1), "padding": 1}),
]
ADAPTIVE = [
    ((5, 41, 20, 20), (7, 7), {}),
    ((3, 50, 7, 7), (1, 1), {}),
    ((1, 301, 290, 3), (6, 11), LAST),
    ((2, 31, 29, 40), (1, 1), LAST),
    ((2, 1, 50021), (20000,), {}),
    ((1, 50021, 3), (3,), LAST),
    ((2, 2, 90, 5), (200, 13), {}),
    ((1, 2, 30, 41, 36), (4, 1, 6), {}),
]
CASES = [("", *case) for case in SLIDING] + [("adaptive_", *case) for case in ADAPTIVE]


def every_way(function, *args, **options):
    """The result on each instruction set, which must not depend on the thread count."""
    for name in isa.supported():
        isa.select(name)
        results = []
        for threads in (1, 3):
            co.set_num_threads(threads)
            results.append(function(*args, **options, backend="cpu"))
        np.testing.assert_equal(*results)
        yield results[0]


def pooled(kind, shape, window, options, dtype):
    """Values and indices, and the arguments after them that a gradient takes."""
    rng = np.random.default_rng(0)
    # So few values that ties are common.
    x = rng.integers(0, 40, shape).astype(dtype)
    if x.dtype.kind == "f":
        x[rng.random(shape) < 0.001] = np.nan
        x[rng.random(shape) < 0.05] = -np.inf
    forward = getattr(co, f"{kind}max_pool")
    values, indices = forward(x, window, return_indices=True, **options, backend="reference")
    stop = len(shape) - ("channels_last" in options)
    size = shape[stop - len(window) : stop]
    return x, values, indices, (size,) if kind else (size, window)


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "uint8"])
@pytest.mark.parametrize(("kind", "shape", "window", "options"), CASES)
def test_tiles_agree_with_the_reference(kind, shape, window, options, dtype):
    x, values, indices, rest = pooled(kind, shape, window, options, dtype)
    forward = getattr(co, f"{kind}max_pool")
    for actual in every_way(forward, x, window, return_indices=True, **options):
        np.testing.assert_equal(actual, (values, indices))

    grad = np.random.default_rng(1).integers(1, 30, values.shape).astype(dtype)
    channels = {"channels_last": options.get("channels_last", False)}
    for function, args, keywords in [
        (getattr(co, f"{kind}max_pool_backward"), (grad, indices, *rest), options),
        (getattr(co, f"{kind}avg_pool_backward"), (grad, *rest), options),
        (co.max_unpool, (grad, indices, rest[0]), channels),
    ]:
        expected = function(*args, **keywords, backend="reference")
        tolerance = 4 * np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
        for actual in every_way(function, *args, **keywords):
            np.testing.assert_allclose(actual, expected, rtol=tolerance)


@pytest.mark.parametrize(("kind", "shape", "window", "options"), CASES)
def test_one_wrong_index_is_found_wherever_it_is(kind, shape, window, options):
    _, values, indices, rest = pooled(kind, shape, window, options, "float32")
    backward = getattr(co, f"{kind}max_pool_backward")
    cells = int(np.prod(rest[0]))
    rng = np.random.default_rng(2)
    for name in isa.supported():
        isa.select(name)
        for place in (0, indices.size - 1, *rng.integers(indices.size, size=3)):
            right = int(indices.flat[place])
            wrongs = [-2, cells, right + 2**32, right + 2**52, right + 1 - 2**63, 2**63 - 1]
            if window != (1, 1):
                wrongs.append((right + cells // 2) % cells)
            for wrong in wrongs:
                indices.flat[place] = wrong
                with pytest.raises(IndexError, match=f"holds {wrong},"):
                    backward(values, indices, *rest, **options, backend="cpu")
            indices.flat[place] = right


@pytest.mark.parametrize("channels", [1, 3, 9])
@pytest.mark.parametrize("dilation", [1, 2])
@pytest.mark.parametrize("size", [(9,), (6, 5), (4, 5, 4)])
def test_exactly_the_cells_of_a_window_are_accepted(size, dilation, channels):
    kernel = (2,) * len(size)
    options = {"stride": 3, "padding": 1, "dilation": dilation, **LAST}
    cells = np.arange(np.prod(size)).reshape(1, *size, 1)
    taps = co.im2col(cells, kernel, pad_value=-1, layout="nock", **options)
    grad = np.ones((*taps.shape[: len(size) + 1], channels), "float32")
    for name in isa.supported():
        isa.select(name)
        for window in np.ndindex(grad.shape[:-1]):
            indices, accepted = np.full(grad.shape, -1), {-1}
            for cell in range(cells.size):
                indices[window][-1] = cell
                with suppress(IndexError):
                    co.max_pool_backward(grad, indices, size, kernel, **options, backend="cpu")
                    accepted.add(cell)
            assert accepted == {-1, *taps[window].ravel()}


@pytest.mark.parametrize(("width", "padding"), [(0, (1, 1)), (4, (4, -4))])
def test_indices_where_only_the_last_axis_has_no_data(width, padding):
    x = np.ones((1, 1, 5, width), "f4")
    options = {"padding": (0, padding), "return_indices": True, "channels_last": False}
    values, indices = co.max_pool(x, 2, backend="cpu", **options)
    assert indices.size and (indices == -1).all() and (values == -np.inf).all()
