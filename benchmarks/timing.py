"""Stopwatches that keep one library's threads out of the next one's time."""

import gc
import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

import psutil

Run = Callable[[], Any]

_SHORTEST_SAMPLE = 50e-6  # Quicker calls are timed in batches, so that the clock costs nothing.
_NAP = 0.005
_LONGEST_PAUSE = 0.5


def pause() -> None:
    """Sleep until this process's threads have stopped spinning."""
    deadline = time.perf_counter() + _LONGEST_PAUSE
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(_NAP)
        if time.process_time() - used < _NAP / 10:
            return


def other_work() -> float:
    """A clock of the processor seconds that other processes have used."""
    machine = psutil.cpu_times()
    return machine.user + machine.nice + machine.system - time.process_time()


def samples(run: Run, seconds: float) -> list[float]:
    """Call `run` for about `seconds`, and return times per call.

    The first call wakes threads and fills caches, so it counts only if it outlasts them all.
    """
    first = _batch(run, 1)
    if first > 4 * seconds:
        return [first]
    deadline = time.perf_counter() + seconds
    times = [_batch(run, 1)]
    while time.perf_counter() < deadline:
        times.append(_batch(run, max(1, int(_SHORTEST_SAMPLE / times[-1]))))
    return times


def interleaved(runs: Sequence[Run], rounds: int, seconds: float) -> list[float]:
    """Give each of `runs` a turn of `seconds` in every round, and return their median times."""
    turns: list[list[float]] = [[] for _ in runs]
    gc.disable()
    try:
        for _ in range(rounds):
            for run, medians in zip(runs, turns, strict=True):
                pause()
                medians.append(median(samples(run, seconds)))
    finally:
        gc.enable()
    return [median(medians) for medians in turns]


def _batch(run: Run, calls: int) -> float:
    repeats = range(calls)
    start = time.perf_counter()
    for _ in repeats:
        run()
    return max(time.perf_counter() - start, 1e-9) / calls
