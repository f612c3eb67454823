from .items cimport i64
from .jobs cimport SLACK, Sweep
from .problem cimport Axis, DivisorRule, Problem
from .tiling cimport Block, View

cdef enum:
    # A table lists at least this many items, so that neighbouring tiles share it.
    LEAST_FACTORS = 4096

# One axis's factor of the divisor for some windows, as work items, each repeated per channel.
cdef struct Factors:
    char* items
    i64 start, count

# One thread's tables.
cdef struct Divisors:
    double* rows
    Factors lanes


cdef inline i64 factors_size(i64 items) noexcept nogil:
    """The bytes that a `Factors` needs, to serve `items` at a time."""
    return 8 * max(items, <i64>LEAST_FACTORS) + SLACK


cdef const char* factors_for(
    Factors* table, const Axis* axis, DivisorRule rule, int work, i64 start, i64 count, i64 channels
) noexcept nogil
cdef void sweep_and_divide(
    const Problem* problem, Divisors* tables, Sweep job, const Block* windows,
    const View* dst, const View* src,
) noexcept nogil
