"""The memory floor: the time to read the inputs once and fill freshly allocated outputs once."""

import ctypes
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from . import machine
from .case import Contender
from .problem import Problem

_CACHE_LINE = 64


def floor(reads: Sequence[np.ndarray], writes: Sequence[np.ndarray]) -> list[Contender]:
    """Contenders that read the dense arrays `reads`, and fill new arrays as large as `writes`."""
    sizes = [array.nbytes for array in writes]
    counts = {1, machine.threads()}  # Threads do not pay on small work, or on shared cores.
    return [Contender("floor", _Touch(reads, sizes, count).run) for count in sorted(counts)]


def touched(problem: Problem, image: np.ndarray) -> np.ndarray:
    """As much of `image` as the windows need, in whole cache lines: a stride can skip some."""
    share = 1.0
    cell_bytes = image.itemsize * (problem.channels if problem.channels_last else 1)
    for axis in reversed(problem.axes):
        covered = np.zeros(axis.size + 2 * axis.padding, bool)
        for index in range(axis.kernel):
            covered[axis.tap(index)] = True
        cells = np.flatnonzero(covered[axis.padding : axis.padding + axis.size])
        per_line = max(1, _CACHE_LINE // cell_bytes)
        share *= min(1, np.unique(cells // per_line).size * per_line / axis.size)
        cell_bytes *= axis.size
    return image.reshape(-1)[: round(image.size * share)]


class _Touch:
    """A call of `touch` in floor.c, with all but the allocation done beforehand."""

    def __init__(self, reads: Sequence[np.ndarray], sizes: Sequence[int], threads: int) -> None:
        words = [len(reads), len(sizes), threads]
        words += [word for array in reads for word in (array.ctypes.data, array.nbytes)]
        self.slots = [(len(words) + 2 * index, size) for index, size in enumerate(sizes)]
        words += [word for size in sizes for word in (0, size)]
        self.job = (ctypes.c_int64 * len(words))(*words)
        self.reads = reads  # The job holds their addresses.
        self.touch = _compiled()

    def run(self) -> tuple[int, list[np.ndarray]]:
        outputs = []
        for slot, size in self.slots:
            outputs.append(output := np.empty(size, np.uint8))
            # Several times quicker than `output.ctypes.data`.
            self.job[slot] = ctypes.addressof(ctypes.c_char.from_buffer(output.data))
        return self.touch(self.job), outputs


@cache
def _compiled() -> Callable[[object], int]:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "floor.so")
        compiler = shlex.split(os.environ.get("CC", "cc"))
        flags = ["-O3", "-march=native", "-funroll-loops", "-fopenmp", "-shared", "-fPIC"]
        source = Path(__file__).with_suffix(".c")
        subprocess.run([*compiler, *flags, source, "-o", library], check=True)
        touch = ctypes.CDLL(str(library)).touch
    touch.restype = ctypes.c_uint64
    return touch
