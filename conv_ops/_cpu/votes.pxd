from .parallel cimport Status
from .problem cimport Operands, Problem


cdef bint mode_by_votes(
    const Problem* problem, Operands* operands, double other_cycles, Status* status
) noexcept nogil
