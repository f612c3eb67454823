"""Every instruction set and thread count, on small inputs and on ones that take many tiles."""

import ctypes
import math
import mmap
from random import Random

import numpy as np
import pytest

import conv_ops as co
from conv_ops import testing
from conv_ops._cpu import isa
from conv_ops._window import adaptive_window, sliding_window
from conv_ops.testing import _compare, _generate, _geometry
from conv_ops.testing._case import as_tuple

FUNCTIONS = testing.FUNCTIONS + testing.CONVOLUTIONS
DTYPES = ("float32", "uint8", "float32", "float64", "float16", "int32")
# Taps times windows times planes: enough for threads, and for dozens of tiles.
LEAST_WORK, MOST_WORK = 400_000, 900_000


@pytest.fixture(autouse=True)
def _no_float_warnings():
    with np.errstate(all="ignore"):
        yield


def each_instruction_set():
    for name in isa.supported():
        isa.select(name)
        yield name


def large_scene(rng, adaptive):
    """Grow a conformance scene along random axes."""
    while True:
        batch, channel, window, keywords = _geometry.draw_scene(rng, 4, adaptive)
        rule = {"dilation": 1, "padding": 0, "rounding": "floor"} | keywords
        del rule["channels_last"]
        sizes, windows = [*batch, *channel, *window.size], list(window.windows)
        planes = len(batch + channel)
        while True:
            taps = 2**window.rank if adaptive else math.prod(window.kernel)
            plane = max(taps * math.prod(window.windows), math.prod(window.size))
            if not 0 < (work := plane * math.prod(sizes[:planes])) < LEAST_WORK:
                break
            axis = rng.choice([*range(len(sizes)), *range(planes, len(sizes))])
            sizes[axis] = 2 * sizes[axis] + rng.randrange(2)
            if not adaptive:
                window = sliding_window(sizes[planes:], window.kernel, **rule)
            elif axis >= planes:
                windows[axis - planes] *= rng.choice((1, 2, 2))
                window = adaptive_window(sizes[planes:], windows)
        if 0 < work <= MOST_WORK:
            batch, channel = tuple(sizes[: len(batch)]), tuple(sizes[len(batch) : planes])
            return _geometry.Scene(batch, channel, window, keywords)


def large_cases(function, seed=0):
    rng = Random(f"{function} {seed}")
    for dtype in DTYPES:
        scene = large_scene(rng, function.startswith("adaptive"))
        case = _generate._BUILDERS[function](_generate._Draw(rng, function, dtype, scene))
        if case.answer is None:
            yield case


def reference_result(case):
    try:
        return as_tuple(case.run("reference"))
    except OverflowError:
        return None


@pytest.mark.parametrize("name", isa.supported())
def test_conformance(name):
    isa.select(name)
    assert testing.check_backend("cpu", seed=2, count=1500, functions=FUNCTIONS).declined == 0


@pytest.mark.parametrize("function", FUNCTIONS)
def test_many_tiles_are_right_and_the_same_at_any_thread_count(function, seed=0):
    checked = 0
    for case in large_cases(function, seed):
        if (expected := reference_result(case)) is None:
            continue
        allowed = [_compare.tolerance(case, want, i) for i, want in enumerate(expected)]
        arguments, options = case.inputs()
        for name in each_instruction_set():
            bits = set()
            for threads in (1, 2, 3, 7):
                co.set_num_threads(threads)
                results = as_tuple(case.call(*arguments, **options, backend="cpu"))
                bits.add(tuple(result.tobytes() for result in results))
            assert len(bits) == 1, (name, case)
            for result, want, error in zip(results, expected, allowed, strict=True):
                assert _compare.mismatch(result, want, error) is None, (name, case)
        checked += 1
    assert checked >= 2


class Fence:
    """Memory between two pages that may be neither read nor written."""

    SIZE = 32 << 20

    def __init__(self):
        page = mmap.PAGESIZE
        whole = np.frombuffer(mmap.mmap(-1, self.SIZE + 2 * page), np.uint8)
        for start in (0, page + self.SIZE):
            address = ctypes.c_void_p(whole.ctypes.data + start)
            assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
        self.memory = whole[page:-page]

    def holding(self, array, at_end):
        start = self.SIZE - array.nbytes if at_end else 0
        copy = np.ndarray(array.shape, array.dtype, self.memory, start)
        copy[...] = array
        return copy


@pytest.mark.parametrize("function", FUNCTIONS)
def test_arrays_that_begin_or_end_at_a_protected_page(function, seed=3):
    fences = [Fence() for _ in range(6)]
    small = testing.cases(seed, 150, functions=[function])
    for case in (*small, *large_cases(function, seed)):
        arguments, options = case.inputs()
        for _ in each_instruction_set():
            try:
                expected = as_tuple(case.call(*arguments, **options))
            except (OverflowError, IndexError):
                continue
            for at_end in (False, True):
                fenced = [
                    fence.holding(value, at_end) if isinstance(value, np.ndarray) else value
                    for fence, value in zip(fences, arguments, strict=False)
                ]
                pairs = zip(fences[3:], map(np.ones_like, expected), strict=False)
                out = tuple(fence.holding(array, at_end) for fence, array in pairs)
                case.call(*fenced, **options, out=out if len(out) > 1 else out[0])
                for written, want in zip(out, expected, strict=True):
                    assert written.tobytes() == want.tobytes() or (
                        _compare.mismatch(written, want, None) is None
                    ), case


@pytest.mark.parametrize("shape", [(2**21 + 5,), (2**21,), (3, 2**20 + 7), (2000, 600)])
def test_a_window_that_is_walked_in_pieces(shape):
    x = np.random.default_rng(0).random(shape) * 1e-200
    x.flat[-2] = 2e-200
    assert co.max_pool(x, shape, return_indices=True)[1].item() == x.size - 2
    norm = np.linalg.norm(x * 1e200) * 1e-200
    np.testing.assert_allclose(co.lp_pool(x, shape), norm)
    np.testing.assert_allclose(co.lp_pool_backward(np.ones([1] * x.ndim), x, shape), x / norm)
    reverse = np.arange(x.size)[::-1].reshape(shape)
    assert np.array_equal(co.max_unpool(x, reverse, shape).ravel(), x.ravel()[::-1])
