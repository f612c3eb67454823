from .parallel cimport Status
from .pass_plan cimport Reduction
from .problem cimport Operands, Problem

cdef bint suits_running_sums(const Problem* problem, const Reduction* how) noexcept nogil
cdef Status average_by_running_sums(
    const Problem* problem, const Reduction* how, Operands* operands
) noexcept nogil
