from .parallel cimport Status
from .problem cimport Operands, Problem
from .separable cimport Reduction


cdef bint suits_strips(const Problem* problem, const Reduction* how) noexcept nogil
cdef Status reduce_in_strips(
    const Problem* problem, const Reduction* how, Operands* operands
) noexcept nogil
