"""The memory that one call takes, counted by Linux so that a kernel's own scratch is included."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import conv_ops as co

from . import calls
from .problem import Problem


def of_call(call: Problem) -> tuple[int, int]:
    """Return the rise in resident bytes over the call, and the bytes of its result.

    It runs in a new process, whose allocator has no freed memory to hand out again.
    """
    command = [sys.executable, "-m", __name__]
    report = subprocess.check_output(command, input=pickle.dumps(call))
    peak, result = map(int, report.split())
    return peak, result


def _status(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", status)[0])


def _measure(call: Problem) -> tuple[int, int]:
    run = calls.bound(call, calls.inputs(call))
    co.max_pool(calls.random_array((4, 4)), 2)  # Loads the backends.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _status("VmRSS")
    result = run()
    return _status("VmHWM") - before, result.nbytes


if __name__ == "__main__":
    print(*_measure(pickle.load(sys.stdin.buffer)))
