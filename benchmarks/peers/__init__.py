"""Other libraries' ways to do a problem, one module each.

A module's `offers(problem, arrays)` yields a contender for each fast way that its library has, and
nothing if it has none. A contender reads and writes the same memory layout as conv_ops.
"""

from ..problem import Problem

_MOST_DIRECT_TAPS = 3e8


def is_direct_too_slow(problem: Problem) -> bool:
    """Whether a kernel that visits each window in full would take seconds for one call."""
    return not problem.is_adaptive and problem.taps > _MOST_DIRECT_TAPS
