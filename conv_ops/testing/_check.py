"""Run cases on a backend, and judge the results."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._plugins.backend import UnsupportedError
from ._case import Case, Sample, as_tuple
from ._compare import COPIES, mismatch, tolerance
from ._generate import cases, selection
from ._known import known_cases

_GARBAGE = 0x5B
_GUARD_ITEMS = 67


class Report(NamedTuple):
    """How many cases a backend got right, and how many it declined."""

    passed: int
    declined: int


def check_backend(
    name: str,
    *,
    seed: int = 0,
    count: int = 500,
    functions: Iterable[str] | None = None,
    dtypes: Iterable[Any] | None = None,
    max_rank: int = 6,
) -> Report:
    """Run the known answers and `count` random cases of `functions` and `dtypes` on a backend.

    Raises `AssertionError` at the first wrong result, or if the backend declines every case.
    """
    chosen = selection(functions, dtypes)
    known = [case for case in known_cases() if case.dtype in chosen.get(case.function, ())]
    names = list(dict.fromkeys(chain(*chosen.values())))
    passed, declined, ran = 0, 0, False
    for case in chain(known, cases(seed, count, functions=chosen, dtypes=names, max_rank=max_rank)):
        try:
            check_case(case, name)
        except UnsupportedError:
            declined += 1
        else:
            passed += 1
            # The core answers an empty batch without asking the backend.
            ran = ran or all(case.arguments[0].shape)
    if not ran:
        raise AssertionError(f"backend {name!r} ran no case; it declined {declined}")
    return Report(passed, declined)


def check_case(case: Case, backend: str) -> None:
    """Raise `AssertionError` if `backend` gets `case` wrong, or `UnsupportedError` if it declines.

    The call is made twice, the second time into an `out` that is full of garbage.
    """
    try:
        with np.errstate(all="ignore"):
            fault = _fault(case, backend)
    except Exception as error:
        error.add_note(f"while checking {case!r} on backend {backend!r}")
        raise
    if fault:
        raise AssertionError(
            f"{fault}\nTo repeat it, import * from conv_ops.testing and run:\n"
            f"check_case({case!r}, {backend!r})"
        )


def _fault(case: Case, backend: str) -> str | None:
    expected = _expected(case)
    if isinstance(expected, type) and issubclass(expected, Exception):
        try:
            case.run(backend)
        except expected:
            return None
        return f"the call did not raise {expected.__name__}"
    arguments, options = case.inputs()
    arrays = [value for value in (*arguments, *options.values()) if isinstance(value, np.ndarray)]
    originals = [array.tobytes() for array in arrays]
    results = as_tuple(case.call(*arguments, **options, backend=backend))
    buffers, out = zip(*map(_guarded, expected), strict=True)
    case.call(*arguments, **options, out=out if len(out) > 1 else out[0], backend=backend)
    if originals != [array.tobytes() for array in arrays]:
        return "the call changed its input"
    if not all(map(_guards_are_intact, buffers)):
        return "the call wrote outside out"
    for number, (result, written, want) in enumerate(zip(results, out, expected, strict=True)):
        allowed = tolerance(case, want, number)
        for label, actual in ((f"result {number}", result), (f"out {number}", written)):
            if difference := mismatch(actual, want, allowed, case.function in COPIES):
                return f"{label}: {difference}"
    return None


def _expected(case: Case) -> Any:
    """Return the right arrays, or the type of the right exception."""
    if isinstance(case.answer, type):
        return case.answer
    if case.answer is not None:
        return tuple(map(Sample.array, as_tuple(case.answer)))
    try:
        return as_tuple(case.run("reference"))
    except OverflowError:
        return OverflowError


def _guarded(like: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a buffer of garbage, and an array in the middle of it."""
    buffer = np.empty(like.size + 2 * _GUARD_ITEMS, like.dtype)
    buffer.view(np.uint8)[...] = _GARBAGE
    return buffer, buffer[_GUARD_ITEMS:-_GUARD_ITEMS].reshape(like.shape)


def _guards_are_intact(buffer: np.ndarray) -> bool:
    guards = buffer[:_GUARD_ITEMS].tobytes() + buffer[-_GUARD_ITEMS:].tobytes()
    return set(guards) == {_GARBAGE}
