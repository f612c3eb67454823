"""Measure a case: check its values, then time it."""

import time
from typing import Any, NamedTuple

import numpy as np

from . import timing
from .case import Case, Contender, Contest
from .results import Result

_TOLERANCE_BY_ITEMSIZE = {2: 2e-2, 4: 1e-4, 8: 1e-10}
_FAR_SLOWER = 2
_PROBE_SECONDS = 0.003
_DISTURBING_SHARE = 0.25  # Of one core, used by other processes.


class Effort(NamedTuple):
    """`patience` is the longest call for which a peer far behind the fastest is timed in full."""

    rounds: int
    turn_seconds: float
    patience: float


FULL = Effort(rounds=5, turn_seconds=0.012, patience=0.01)
QUICK = Effort(rounds=3, turn_seconds=0.006, patience=0)


class WrongResultError(Exception):
    """conv_ops and a peer disagree, so their times cannot be compared."""


def check(contest: Contest) -> None:
    """Raise `WrongResultError` unless conv_ops gives what every peer gives."""
    others = list(contest.peers)
    if contest.expected:
        others.append(Contender("the expected result", contest.expected))
    if not others:
        raise WrongResultError("there is no peer or expected result to check against")
    ours = _arrays(contest.ours)
    for other in others:
        theirs = _arrays(other)
        if [array.size for array in ours] != [array.size for array in theirs]:
            shapes = [[array.shape for array in arrays] for arrays in (ours, theirs)]
            raise WrongResultError(f"shapes {shapes[0]} are {shapes[1]} in {other.name}")
        for mine, wanted in zip(ours, theirs, strict=True):
            _compare(mine, wanted.reshape(mine.shape), contest.tolerance, other)


def measure(case: Case, effort: Effort) -> Result:
    """Return the case's times, or raise `WrongResultError` before timing anything."""
    contest = case.build()
    check(contest)
    start, others = time.perf_counter(), timing.other_work()
    probes = {peer: _probe(peer) for peer in contest.peers}
    finalists = [peer for peer in probes if _is_worth_timing(peer, probes, effort)]
    timed = [contest.ours, *contest.floor, *finalists]
    runs = [contender.run for contender in timed]
    times = dict(zip(timed, timing.interleaved(runs, *effort[:2]), strict=True))
    disturbed = timing.other_work() - others > _DISTURBING_SHARE * (time.perf_counter() - start)
    peers = _best_by_name({peer: times[peer] for peer in finalists})
    probed = {name: best for name, best in _best_by_name(probes).items() if name not in peers}
    floor = min((times[contender] for contender in contest.floor), default=None)
    return Result(case.label, times[contest.ours], peers | probed, floor, list(probed), disturbed)


def _arrays(contender: Contender) -> list[np.ndarray]:
    result: Any = contender.to_numpy(contender.run())
    return [np.asarray(part) for part in (result if isinstance(result, tuple | list) else [result])]


def _compare(ours: np.ndarray, theirs: np.ndarray, tolerance: float | None, by: Contender) -> None:
    if np.array_equal(ours, theirs):
        return
    if ours.dtype.kind != "f":
        tolerance = 0
    elif tolerance is None:
        tolerance = _TOLERANCE_BY_ITEMSIZE[ours.itemsize]
    wide = np.result_type(ours, theirs, np.float32)
    ours, theirs = ours.astype(wide, copy=False), theirs.astype(wide, copy=False)
    largest = np.abs(theirs).max(where=np.isfinite(theirs), initial=0)
    allowed = tolerance * largest + by.slack
    wrong = ~np.isclose(ours, theirs, rtol=0, atol=allowed, equal_nan=True)
    if wrong.any():
        first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        raise WrongResultError(
            f"{wrong.sum()} of {wrong.size} values differ from {by.name}: "
            f"at {first}, {ours[first]} against {theirs[first]}"
        )


def _probe(peer: Contender) -> float:
    timing.pause()
    return min(timing.samples(peer.run, _PROBE_SECONDS))


def _is_worth_timing(peer: Contender, probes: dict[Contender, float], effort: Effort) -> bool:
    if probes[peer] <= _FAR_SLOWER * min(probes.values()):
        return True
    return probes[peer] <= min(effort.patience, _best_by_name(probes)[peer.name])


def _best_by_name(times: dict[Contender, float]) -> dict[str, float]:
    best: dict[str, float] = {}
    for contender, seconds in times.items():
        best[contender.name] = min(seconds, best.get(contender.name, seconds))
    return best
