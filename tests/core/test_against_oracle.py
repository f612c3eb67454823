"""Every function and option, with and without a mask, against a brute-force oracle."""

import math
from functools import cache
from itertools import islice

import numpy as np
import pytest

from conv_ops import testing
from conv_ops.testing._compare import mismatch, tolerance

from . import planewise

HONOUR_MASKS = [name for name in testing.FUNCTIONS if "backward" not in name]
COUNT = 60


def is_small(case):
    cells = math.prod(case.arguments[0].shape)
    per_cell = 1 if case.function == "col2im" else math.prod(case.arguments[-1])
    return cells > 0 and (cells <= 40 or cells * min(per_cell, 30) <= 4000)


@cache
def small_cases(function):
    return list(islice(filter(is_small, testing.cases(7, 10**6, functions=[function])), COUNT))


def check(case, arguments, options, backend):
    dtype = options.get("dtype")
    try:
        numbers = planewise.answer(case.function, arguments, options)
        planewise.refuse_overflow(numbers[0], dtype)
    except (IndexError, OverflowError) as error:
        with pytest.raises(type(error)):
            case.call(*arguments, **options, backend=backend)
        return
    results = case.call(*arguments, **options, backend=backend)
    results = results if isinstance(results, tuple) else (results,)
    assert np.ma.isMaskedArray(results[0]) == np.ma.isMaskedArray(arguments[0])
    for result, exact in zip(results, numbers, strict=True):
        mask = np.equal(exact, None)
        assert np.array_equal(np.ma.getmaskarray(result), mask), case
        expected = planewise.as_dtype(exact, result.dtype)
        actual = np.where(mask, expected, np.asarray(result))
        assert mismatch(actual, expected, tolerance(case, expected)) is None, case


@pytest.mark.parametrize("function", testing.FUNCTIONS)
@np.errstate(all="ignore")
def test_plain_arrays(function, backend):
    for case in small_cases(function):
        check(case, *case.inputs(), backend)


@pytest.mark.parametrize("function", HONOUR_MASKS)
@np.errstate(all="ignore")
def test_masked_arrays(function, backend):
    rng = np.random.default_rng(0)
    for case in small_cases(function):
        (x, *others), options = case.inputs()
        mask = rng.random(x.shape) < rng.choice([0, 0.2, 0.2, 0.7, 0.7, 1])
        check(case, [np.ma.MaskedArray(x, mask), *others], options, backend)
