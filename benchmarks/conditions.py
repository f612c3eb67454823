"""Speed under the conditions of real programs: start-up, large inputs, and shared cores."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

import conv_ops as co

from . import calls, machine, peak_memory, timing
from .case import Contender
from .interfaces import case
from .measure import FULL, check
from .problem import Problem, problem
from .report import duration, ratio
from .shapes import PATCHES, POOLS, TINY

_IMPORT_GOAL = 0.030
_SCALE = 10
_STARTUP = """
import time, numpy
x = numpy.ones((1, 3, 8, 8), "float32")
start = time.perf_counter()
import conv_ops
imported = time.perf_counter()
conv_ops.max_pool(x, 2)
print(imported - start, time.perf_counter() - imported)
"""
# Ends with its parent, whose death closes the pipe.
_SPINNER = """
import sys, threading
def spin():
    while True: pass
threading.Thread(target=spin, daemon=True).start()
print(flush=True)
sys.stdin.read()
"""

PROBLEMS = [
    problem("im2col", *PATCHES[2]),
    problem("col2im", *PATCHES[2]),
    problem("max_pool", *POOLS[0]),
    problem("avg_pool", *POOLS[3]),
]


class Section(NamedTuple):
    """A table of the report, with the sentence that explains it."""

    title: str
    note: str
    rows: list[dict[str, str]]


def startup() -> Section:
    command = [sys.executable, "-c", _STARTUP]
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode, which the first run here writes.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        runs = [map(float, subprocess.check_output(command, env=env).split()) for _ in range(8)]
    imported, first_call = map(median, zip(*runs[1:], strict=True))
    rows = [
        {"Step": "import conv_ops", "Time": duration(imported), "Goal": duration(_IMPORT_GOAL)},
        {"Step": "first call, which finds the backends", "Time": duration(first_call), "Goal": "-"},
    ]
    return Section("Start-up", "In a new process that has imported NumPy.", rows)


def scaling(problems: list[Problem] = PROBLEMS) -> Section:
    rows = []
    for usual in problems:
        contests = [case(p).build() for p in (usual, replace(usual, batch=_SCALE * usual.batch))]
        for contest in contests:
            check(contest)
        runs = [way.run for contest in contests for way in (contest.ours, contest.floor[-1])]
        small, small_floor, large, large_floor = timing.interleaved(runs, *FULL[:2])
        peak, result = peak_memory.of_call(replace(usual, batch=_SCALE * usual.batch))
        rows.append(
            {
                "Case": usual.label,
                "Time": duration(small),
                f"At {_SCALE}x": duration(large),
                "Growth": ratio(large / small),
                "Floor's growth": ratio(large_floor / small_floor),
                "Peak memory": f"{peak / 1e6:.1f} MB",
                "Result": f"{result / 1e6:.1f} MB",
            }
        )
    note = (
        "The floor grows faster than the size once the data leaves the cache. Peak memory is the "
        "rise in resident memory over the larger call, result included, in a new process."
    )
    return Section(f"{_SCALE}x the batch", note, rows)


def python_threads(problems: list[Problem] = PROBLEMS) -> Section:
    rows = []
    for each in (*problems, problem("max_pool", *TINY)):
        ours = Contender("conv_ops", calls.bound(each, calls.inputs(each)))
        alone, row = ours.run(), {"Case": each.label}
        for callers in sorted({1, machine.threads(), 4 * machine.threads()}):
            row[f"{callers} calling"] = duration(_time_together(ours.run, callers, alone))
        rows.append(row)
    note = "Elapsed time over the calls completed, so a flat row loses nothing to contention."
    return Section("Calls from several Python threads", note, rows)


def busy_cores(problems: list[Problem] = PROBLEMS) -> Section:
    rows = []
    threads = machine.threads()
    for each in problems:
        run = calls.bound(each, calls.inputs(each))
        idle = _mean_time(run, threads)
        with _spinning_processes(machine.cores()):
            turns = [[_mean_time(run, count) for count in (threads, 1)] for _ in range(3)]
        shared, single = map(median, zip(*turns, strict=True))
        rows.append(
            {
                "Case": each.label,
                "Idle": duration(idle),
                "Busy": duration(shared),
                "Busy, one thread": duration(single),
                "Cost of threads": ratio(shared / single),
            }
        )
    note = "Other processes spin on every core. These are means, which a few stalled calls raise."
    return Section("Busy cores", note, rows)


SECTIONS: dict[str, Callable[[], Section]] = {
    "start-up": startup,
    "10x size": scaling,
    "Python threads": python_threads,
    "busy cores": busy_cores,
}


def _time_together(run: timing.Run, callers: int, expected: np.ndarray) -> float:
    def work(deadline: float) -> tuple[int, np.ndarray]:
        count = 1
        while time.perf_counter() < deadline:
            run()
            count += 1
        return count, run()

    with ThreadPoolExecutor(callers) as pool:
        for seconds in (0.03, 0.25):  # The first round starts each caller's own threads.
            start = time.perf_counter()
            counts, results = zip(*pool.map(work, [start + seconds] * callers), strict=True)
            elapsed = time.perf_counter() - start
    for result in results:
        np.testing.assert_array_equal(result, expected)
    return elapsed / sum(counts)


def _mean_time(run: timing.Run, threads: int) -> float:
    before = co.get_num_threads()
    co.set_num_threads(threads)
    try:
        timing.pause()
        return fmean(timing.samples(run, 0.15))
    finally:
        co.set_num_threads(before)


@contextmanager
def _spinning_processes(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            command = [sys.executable, "-c", _SPINNER]
            spinner = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(spinner)
            assert spinner.stdout
            spinner.stdout.readline()
        yield
