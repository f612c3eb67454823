"""Cases with fixed answers, so that the suite does not rest on the reference backend alone."""

from collections.abc import Iterator
from math import inf, nan
from typing import Any

import numpy as np

from ._case import Case, Sample


def known_cases() -> list[Case]:
    """Return the cases whose answers follow directly from the documented conventions."""
    return [*_patches(), *_merges(), *_extremes(), *_sums(), *_ranks(), *_gradients(), *_filters()]


def _a(values: Any, dtype: str = "float32") -> Sample:
    array = np.array(values, object)
    return Sample(array.shape, dtype, array.ravel().tolist())


def _i(values: Any) -> Sample:
    return _a(values, "int64")


def _count(*shape: int) -> Sample:
    return _a(np.arange(np.prod(shape)).reshape(shape).tolist())


def _patches() -> Iterator[Case]:
    def rows(x: Sample, kernel: Any, answer: Any, **options: Any) -> Case:
        return Case("im2col", x, kernel, layout="ncok", answer=_a(answer, x.dtype), **options)

    cubes = [[[[0, 1], [3, 4]], [[6, 7], [9, 10]]], [[[1, 2], [4, 5]], [[7, 8], [10, 11]]]]
    yield rows(_count(2, 2, 3), (2, 2, 2), [[cubes]])
    yield rows(_i([2**53 + 1, 7, 3]), 2, [[2**53 + 1, 7], [7, 3]])
    yield rows(_a([inf, 1, 2]), 2, [[inf, 1], [1, 2]])
    for mode, first in {
        "edge": [1, 1, 1, 2, 3],
        "symmetric": [2, 1, 1, 2, 3],
        "reflect": [3, 2, 1, 2, 3],
        "wrap": [2, 3, 1, 2, 3],
    }.items():
        yield rows(_a([1, 2, 3]), 5, [first], padding=2, stride=3, pad_mode=mode)
    yield rows(_count(3, 4), (2, 2), [[[[0, 3], [4, 7]]], [[[4, 7], [8, 11]]]], dilation=(1, 3))
    yield rows(_a([1]), 1, [[9], [1], [9]], padding=1, pad_value=9)
    yield rows(_a([1, 2, 3, 4]), 2, [[2, 3], [3, 4]], padding=((-1, 0),))
    yield Case("im2col", _a([1, 2, 3]), 2, answer=_a([[1, 2], [2, 3]]))
    pixels = _a([[[0, 1], [2, 3]], [[2, 3], [4, 5]]])
    yield Case("im2col", _count(3, 2), (2,), channels_last=True, answer=pixels)
    nothing = Sample((0, 1, 2, 2, 3, 3), "float32", [])
    yield Case("im2col", Sample((0, 1, 4, 4), "float32", []), 2, answer=nothing)


def _merges() -> Iterator[Case]:
    def merged(cols: Any, answer: Any, **options: Any) -> Case:
        return Case("col2im", _a(cols), (len(answer),), layout="ncok", answer=_a(answer), **options)

    yield merged([[1, 10], [2, 20], [3, 30]], [1, 12, 23, 30])
    yield merged([[1, 1]] * 4, [2, 2, 2], padding=1)
    yield merged([[1, 1]] * 4, [3, 2, 3], padding=1, pad_mode="edge")
    yield merged([[1, 2], [3, 4]], [1, 2, 3, 4], stride=2)
    yield merged([[1, 1, 1], [5, 5, 5]], [1, 1, 3, 5, 5], stride=2, reduce="mean")
    yield merged([[1, 1, 1], [5, 5, 5]], [1, 1, 5, 5, 5], stride=2, reduce="max")
    yield merged([[-1], [-2]], [-1, 0, -2], stride=2, reduce="max")
    yield merged([[1, 1], [5, 5]], [1, 2, 5], reduce="mean", weights=_a([1, 3]))
    yield merged(
        [[1, 2], [3, 4], [5, 0]], [1, 2, 3, 4, 5], stride=2, rounding="ceil", reduce="mean"
    )
    bright = _a([[200, 200], [200, 200]], "uint8")
    yield Case("col2im", bright, (3,), answer=_a([200, 400, 200], "uint64"))


def _pool(name: str, x: Any, kernel: Any, answer: Any, indices: Any = None, **options: Any) -> Case:
    if indices is not None:
        options |= {"return_indices": True, "answer": (_a(answer), _i(indices))}
    return Case(f"{name}_pool", _a(x), kernel, **{"answer": _a(answer), **options})


def _extremes() -> Iterator[Case]:
    yield _pool("max", [[-1, -2], [-3, -4]], 2, [[-1]])
    yield _pool("max", [-inf] * 4, 2, [-inf, -inf], [0, 2])
    yield _pool("min", [inf, inf, 2, 2], 2, [inf, 2], [0, 2])
    yield _pool("max", [-1, -2, -3], 2, [-1, -2, -3], stride=1, padding=((0, 1),))
    yield _pool("min", [1, 2, 3], 2, [1, 2, 3], stride=1, padding=((0, 1),))
    yield _pool("max", [[1, 2, 3, 4], [5, 6, 7, 8]], (1, 1), [[1, 3], [5, 7]], stride=(1, 2))
    yield _pool("max", [1, 2, 3, 4, 5], 2, [1, 3, 5], padding=1, rounding="ceil")
    yield _pool("max", [1, 2, 3, 4, 5], 2, [1, 3, 5, -inf], padding=1, rounding="cover_all")
    yield _pool("max", [1, 5, 2, 4, 3], 3, [2, 5, 3, 5, 3], stride=1, dilation=2, padding="same")
    yield _pool("max", [7], 2, [-inf], [-1], dilation=2, padding=1)
    yield _pool("max", [[0, 1], [1, 0]], 2, [[1]], [[1]])
    holes = [nan, 1, 2, nan, nan, nan]
    yield _pool("max", holes, 2, [nan, nan, nan])
    yield _pool("max", holes, 2, [nan, nan, nan], [0, 3, 4])
    yield _pool("max", holes, 2, [1, 2, nan], [1, 2, -1], nan_policy="omit")
    yield _pool("adaptive_max", [1, 2, 3, 4, 5], 3, [2, 4, 5], [1, 3, 4])


def _sums() -> Iterator[Case]:
    for divisor, answer in {
        "valid": [1.5, 3, 5, 6],
        "padded": [1, 3, 5, 3],
        "kernel": [1, 3, 5, 2],
    }.items():
        geometry = {"stride": 2, "padding": 1, "rounding": "ceil"}
        yield _pool("avg", [1, 2, 3, 4, 5, 6], 3, answer, None, divisor=divisor, **geometry)
    yield _pool("avg", [90] * 5, 2, [90, 90, 90], rounding="ceil")
    yield _pool("avg", [1, 5, 2, 4, 3], 2, [1.5, 4.5, 2.5], stride=1, dilation=2)
    yield _pool("avg", [1, 2, nan, 4, 5, 6, 7], 3, [nan, nan, nan, 5, 6], stride=1)
    yield _pool("avg", [1, nan, nan, nan], 2, [1, nan], nan_policy="omit")
    yield _pool("sum", [1, nan, nan, nan], 2, [1, 0], nan_policy="omit")
    yield _pool("sum", [1e30, 1, 2, 3], 2, [1e30, 3, 5], stride=1)
    yield _pool("adaptive_avg", [1, 2, 3, 4, 5], 3, [1.5, 3, 4.5])
    yield _pool("adaptive_avg", [1, 2], 3, [1, 1.5, 2])
    yield Case("avg_pool", Sample((3000,), "float16", [1]), 3000, answer=_a([1], "float16"))
    yield Case("avg_pool", Sample((2**17,), "float32", [0.1]), 2**17, answer=_a([0.1]))
    yield Case("avg_pool", _a([200, 100], "uint8"), 2, answer=_a([150]))
    halves = _a([0, 1, 1, 2, 254, 255], "uint8")
    yield Case("avg_pool", halves, 2, dtype="uint8", answer=_a([0, 2, 254], "uint8"))
    yield Case("sum_pool", _a([200, 100], "uint8"), 2, answer=_a([300], "uint64"))
    yield Case("sum_pool", _a([200, 100], "uint8"), 2, dtype="uint8", answer=OverflowError)
    ramp = [list(range(256))]
    yield Case("avg_pool", _a(ramp, "uint8"), 1, channels_last=True, answer=_a(ramp))
    yield _pool("lp", [-3, -4], 2, [7], p=1)
    yield _pool("lp", [-3, -4], 2, [4], p=inf)
    yield _pool("lp", [3, 4, 5], 2, [5, 5], rounding="ceil")
    yield _pool("lp", [3e20, 4e20, 3e-25, 4e-25], 2, [5e20, 5e-25])


def _ranks() -> Iterator[Case]:
    yield _pool("median", [1, 9, 2, 8, 3], 3, [2, 8, 3], stride=1)
    yield _pool("median", [1, 9, 2, 8], 4, [5])
    yield _pool("median", [3e38, 3e38], 2, [3e38])
    yield Case("median_pool", _a([1, 2, 254, 255], "uint8"), 2, answer=_a([2, 254], "uint8"))
    yield _pool("mode", [7, 7, 1, 2, 9, 9], 3, [7, 9])
    yield _pool("mode", [9, 2, 9, 2], 4, [2])


def _gradients() -> Iterator[Case]:
    ones, dilated = _a([1, 1, 1]), {"stride": 1, "dilation": 2}
    spread = _a([0, 1, 1, 0, 1])
    yield Case("max_pool_backward", ones, _i([2, 1, 4]), (5,), 2, answer=spread, **dilated)
    yield Case("max_pool_backward", ones, _i([1, 1, 4]), (5,), 2, answer=IndexError, **dilated)
    yield Case(
        "max_pool_backward", _a([1]), _i([-1]), (1,), 2, padding=1, answer=_a([0]), **dilated
    )
    yield Case("max_pool_backward", _a([1, 2]), _i([1, 1]), (3,), 2, stride=1, answer=_a([0, 3, 0]))
    yield Case("adaptive_max_pool_backward", _a([1, 2]), _i([1, 1]), (3,), answer=_a([0, 3, 0]))
    yield Case("max_unpool", _a([10, 20]), _i([1, 1]), (3,), answer=_a([0, 20, 0]))
    yield Case("max_unpool", _a([10, 20]), _i([1, 3]), (3,), answer=IndexError)
    yield Case("avg_pool_backward", _a([2, 4]), (3,), 2, rounding="ceil", answer=_a([1, 1, 4]))
    yield Case("adaptive_avg_pool_backward", _a([2, 4]), (3,), answer=_a([1, 3, 2]))
    yield Case("lp_pool_backward", _a([10, 1]), _a([3, -4, 0, 0]), 2, answer=_a([6, -8, 0, 0]))


def _filters() -> Iterator[Case]:
    x, weight = _a([[1, 2, 4]]), _a([[[-1, 10]]])
    yield Case("conv", x, weight, _a([100]), answer=_a([[119, 138]]))
    yield Case("conv_transpose", _a([[1, 2]]), weight, answer=_a([[-1, 8, 20]]))
    gradients = (_a([[-1, 8, 20]]), _a([[[5, 10]]]), _a([3]))
    yield Case("conv_backward", _a([[1, 2]]), x, weight, answer=gradients)
