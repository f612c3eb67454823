"""conv_ops.capi from Cython, C and Numba. tests/hardening fuzzes it."""

import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import conv_ops as co
from benchmarks import capi
from conv_ops.testing._case import as_tuple

SHAPE = (3, 5, 131, 150)
WINDOW = {"stride": 2, "padding": 1}
OPTIONS = {
    "im2col": {"pad_value": 1.5},
    "col2im": {},
    "max_pool": {"return_indices": True},
    "avg_pool": {"divisor": "padded"},
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", OPTIONS)
def test_cython_gets_the_bits_that_python_gets(extension, name, dtype):
    source, sizes = np.random.default_rng(0).normal(size=SHAPE).astype(dtype), 3
    if name == "col2im":
        source, sizes = co.im2col(source, 3, **WINDOW), SHAPE[2:]
    expected = as_tuple(getattr(co, name)(source, sizes, **WINDOW, **OPTIONS[name]))
    results = np.empty(expected[0].size, dtype), np.empty(expected[0].size, np.int64)
    assert extension("from_cython").run(name, SHAPE, source.ravel(), *results) == 0
    for actual, want in zip(results, expected, strict=False):
        assert actual.tobytes() == want.tobytes()


def test_cython_gets_sizes_and_messages(extension):
    module = extension("from_cython")
    assert module.output_size(SHAPE) == (66, 75)
    with pytest.raises(ValueError, match="no window fits"):
        module.output_size((1, 1, 0, 5))
    assert len({module.message(status) for status in range(-1, 8)}) == 9


def test_c_needs_no_gil_and_gets_each_status(extension):
    folder = Path(extension("from_c").__file__).parent
    program = f"import sys; sys.path.append({str(folder)!r}); import from_c; print(from_c.check())"
    assert subprocess.check_output([sys.executable, "-c", program], timeout=120) == b"passed\n"


def test_numba_calls_it_from_a_parallel_loop():
    max_pool = capi.function("max_pool", "float32")

    @numba.njit(parallel=True, nogil=True)
    def pool_each(geometry, images, pooled):
        failures = 0
        for i in numba.prange(len(images)):
            x, y = images[i], pooled[i]
            failures += max_pool(geometry.ctypes, x.ctypes, x.size, y.ctypes, y.size, 0)
        return failures

    images = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
    expected = co.max_pool(images, 3, **WINDOW, backend="reference")
    geometry = capi.geometry(1, SHAPE[1], False, 0, [(size, 3, 2, 1, 1, 1) for size in SHAPE[2:]])
    pooled = np.empty_like(expected)
    assert pool_each(geometry, images, pooled) == 0
    assert np.array_equal(pooled, expected)
