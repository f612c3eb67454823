from .parallel cimport Status
from .pass_plan cimport Reduction
from .problem cimport Operands, Problem


cdef bint suits_strips(const Problem* problem, const Reduction* how) noexcept nogil
cdef Status reduce_in_strips(
    const Problem* problem, const Reduction* how, Operands* operands
) noexcept nogil
