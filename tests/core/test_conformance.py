"""The conformance suite: both backends pass it, and it catches planted faults."""

from collections import defaultdict

import numpy as np
import pytest

import conv_ops as co
from conv_ops import testing
from conv_ops._plugins import registry
from conv_ops._reference import ReferenceBackend


@pytest.mark.parametrize("function", testing.FUNCTIONS)
def test_cpu_agrees_with_reference(function):
    report = testing.check_backend("cpu", seed=1, count=200, functions=[function])
    assert report.passed >= 200
    assert report.declined == 0


def test_cpu_convolutions_agree_with_reference():
    assert testing.check_backend("cpu", count=120, functions=testing.CONVOLUTIONS).declined == 0


@pytest.mark.parametrize("case", testing.known_cases(), ids=lambda case: case.function)
def test_known_answer(case, backend):
    testing.check_case(case, backend)


def test_repr_rebuilds_the_call():
    for case in [*testing.known_cases(), *testing.cases(3, 300)]:
        rebuilt = eval(repr(case), vars(testing).copy())
        assert repr(rebuilt) == repr(case)
        assert rebuilt.inputs()[0][0].tobytes() == case.inputs()[0][0].tobytes()


def test_seed_fixes_the_cases():
    first, again, other = (list(map(repr, testing.cases(seed, 50))) for seed in (1, 1, 2))
    assert first == again != other
    assert len(first) == 50


def test_cases_keep_to_the_selection():
    chosen = list(
        testing.cases(0, 60, functions=["lp_pool"], dtypes=[np.uint8, "int8"], max_rank=2)
    )
    assert {case.function for case in chosen} == {"lp_pool"}
    assert {case.dtype for case in chosen} == {"uint8", "int8"}
    assert {len(case.arguments[1]) for case in chosen} == {1, 2}


@pytest.mark.parametrize(
    "wrong", [{"functions": ["maxpool"]}, {"dtypes": ["f32"]}, {"max_rank": 0}]
)
def test_a_misspelt_selection_is_refused(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        testing.cases(**wrong)


def test_cases_cover_every_option():
    seen = defaultdict(set)
    for case in testing.cases(0, 4000):
        seen["function"].add(case.function)
        seen["input"].add(case.dtype)
        seen["rank"].add(len(case.arguments[-1]))
        for name, value in case.options.items():
            seen[name].add(value)
    assert seen["function"] == set(testing.FUNCTIONS)
    assert seen["input"] == set(testing.DTYPES) >= {"bfloat16"}
    assert seen["rank"] == {1, 2, 3, 4, 6}
    assert len(seen["layout"]) == 24
    assert len(seen["pad_mode"]) == 5
    assert seen["rounding"] == {"ceil", "cover_all"}
    assert seen["divisor"] > {"valid", "padded", "kernel"}
    assert seen["padding"] > {"same", "same_lower", "valid"}
    assert all(seen[name] for name in ("weights", "dtype", "p", "nan_policy", "return_indices"))


class Faulty(ReferenceBackend):
    """The reference backend, with `fault(run, request, arrays)` in place of each kernel."""

    priority = -1

    def __init__(self, fault):
        self.name, self.fault = fault.__name__, fault

    def prepare(self, request):
        def run(request, arrays):
            ReferenceBackend().prepare(request)(*arrays)

        return lambda *arrays: self.fault(run, request, arrays)


def max_starts_at_zero(run, request, arrays):
    run(request, arrays)
    np.maximum(arrays[1], np.zeros((), request.dtype), out=arrays[1])


def nan_is_ignored(run, request, arrays):
    run(request.replace(omit_nan=request.dtype.kind == "f"), arrays)


def divisor_is_ignored(run, request, arrays):
    run(
        request.replace(divisor="kernel" if request.divisor == "padded" else request.divisor),
        arrays,
    )


def tail_is_left_unwritten(run, request, arrays):
    kept = arrays[-1][..., -1].copy()
    run(request, arrays)
    if arrays[-1].shape[-1] > 64 and arrays[-1].shape[-1] % 16:
        arrays[-1][..., -1] = kept


def output_is_not_cleared(run, request, arrays):
    # Fresh memory is often zero, so only garbage in `out` shows this.
    stale = arrays[-1].copy() if arrays[-1].base is not None else 0
    run(request, arrays)
    arrays[-1][...] += stale


def sums_in_half_precision(run, request, arrays):
    run(request, (arrays[0].astype(np.float16).astype(request.dtype), *arrays[1:]))


def is_off_by_a_hundred_roundings(run, request, arrays):
    run(request, arrays)
    arrays[-1][...] *= np.float32(1 + 100 * 2.0**-23)


def copies_by_arithmetic(run, request, arrays):
    run(request, (arrays[0] + np.zeros((), request.dtype), arrays[1]))


def last_tie_wins(run, request, arrays):
    x = arrays[0]
    run(request, arrays)
    if request.indices:
        nudged = x + np.arange(x.size).reshape(x.shape) * 1e-13
        wide = request.replace(dtype=nudged.dtype, result_dtype=nudged.dtype)
        run(wide, (nudged, np.empty(arrays[1].shape), arrays[2]))


def indices_wrap_to_32_bits(run, request, arrays):
    run(request, (arrays[0], arrays[1].astype(np.int32).astype(np.int64), arrays[2]))


def input_is_overwritten(run, request, arrays):
    run(request, arrays)
    arrays[0].flat[0] = 77


def writes_past_the_end(run, request, arrays):
    run(request, arrays)
    out = arrays[-1]
    if out.base is not None and out.base.size > out.size:
        out.base[-1] = 0


@pytest.mark.parametrize(
    ("fault", "function"),
    [
        (max_starts_at_zero, "max_pool"),
        (nan_is_ignored, "min_pool"),
        (divisor_is_ignored, "avg_pool_backward"),
        (tail_is_left_unwritten, "lp_pool"),
        (output_is_not_cleared, "col2im"),
        (sums_in_half_precision, "sum_pool"),
        (is_off_by_a_hundred_roundings, "adaptive_avg_pool"),
        (copies_by_arithmetic, "im2col"),
        (last_tie_wins, "adaptive_max_pool"),
        (indices_wrap_to_32_bits, "max_unpool"),
        (input_is_overwritten, "mode_pool"),
        (writes_past_the_end, "median_pool"),
    ],
)
def test_planted_fault_is_caught(fault, function, monkeypatch):
    monkeypatch.setitem(registry.installed(), fault.__name__, Faulty(fault))
    with pytest.raises(AssertionError, match=rf"check_case\(Case\('{function}'"):
        testing.check_backend(fault.__name__, functions=[function], dtypes=["float32"])


def test_known_answers_catch_a_fault_with_no_random_case(monkeypatch):
    faulty = Faulty(max_starts_at_zero)
    monkeypatch.setitem(registry.installed(), faulty.name, faulty)
    with pytest.raises(AssertionError, match="answer="):
        testing.check_backend(faulty.name, count=0, functions=["max_pool"])


def test_declining_is_counted_but_declining_everything_fails(monkeypatch):
    class Narrow(ReferenceBackend):
        name, priority = "narrow", -1

        def declines(self, request):
            return None if request.dtype == np.float64 else "it takes float64 only"

    monkeypatch.setitem(registry.installed(), "narrow", Narrow())
    report = testing.check_backend("narrow", count=100, dtypes=["float32", "float64"])
    assert report.passed > 0 < report.declined
    with pytest.raises(AssertionError, match="ran no case"):
        testing.check_backend("narrow", count=100, dtypes=["float32"])
    with pytest.raises(co.BackendError, match="not installed"):
        testing.check_backend("absent")
