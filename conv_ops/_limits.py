"""The processors and memory that this process may use."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

_CGROUP_ROOT = "/sys/fs/cgroup"
_OWN_CGROUPS = "/proc/self/cgroup"


@cache
def memory_limit() -> int:
    """Return the most bytes that one array could occupy.

    Linux grants larger allocations and kills the process once they are filled.
    """
    limits = [sys.maxsize]
    with suppress(OSError), open("/proc/meminfo") as lines:
        totals = [line for line in lines if line.startswith(("MemTotal", "SwapTotal"))]
        limits.append(sum(int(line.split()[1]) for line in totals) * 1024)
    for words in (*_settings("", "memory.max"), *_settings("memory", "memory.limit_in_bytes")):
        if words[0].isdigit():
            limits.append(int(words[0]))
    return min(limits)


def cpu_quota() -> int:
    """Return how many processors' worth of time the control groups allow."""
    quotas = [*_settings("", "cpu.max"), *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    shares = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return min(shares, default=os.cpu_count() or 1)


def _settings(controller: str, *names: str) -> Iterator[list[str]]:
    """Yield the words of some files in this process's control group and in each above it."""
    with suppress(OSError), open(_OWN_CGROUPS) as lines:
        for line in lines:
            _, controllers, path = line.rstrip("\n").split(":", 2)
            if controller not in controllers.split(","):
                continue
            parts = path.rstrip("/").split("/")
            for depth in range(len(parts)):
                folder = os.path.join(_CGROUP_ROOT, controller, *parts[: depth + 1])
                with suppress(OSError):
                    yield [word for name in names for word in _words(os.path.join(folder, name))]


def _words(path: str) -> list[str]:
    with open(path) as file:
        return file.read().split()
