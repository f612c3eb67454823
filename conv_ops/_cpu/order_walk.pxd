from .items cimport i64
from .order_jobs cimport Coding, Rank
from .parallel cimport Status
from .problem cimport REDUCE_MODE, Operands, Problem
from .tiling cimport View


cdef void rank_windows(
    Rank* job, const View* result, const View* keys, const i64* counts, int dims
) noexcept nogil
cdef double walking_cycles(const Problem* problem) noexcept nogil
cdef Status rank_by_walking(const Problem* problem, Operands* operands) noexcept nogil


cdef inline Coding coding_of(const Problem* problem) noexcept nogil:
    return Coding(problem.kind, problem.reducer == REDUCE_MODE)
