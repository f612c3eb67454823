from .items cimport i64
from .jobs cimport Sweep
from .problem cimport Problem
from .tiling cimport Block, View

# One thread's tables. `lanes` is kept for as long as the same windows come again.
cdef struct Divisors:
    double* rows
    char* lanes
    i64 lanes_start, lanes_count


cdef void sweep_and_divide(
    const Problem* problem, Divisors* tables, Sweep job, const Block* windows,
    const View* dst, const View* src,
) noexcept nogil
