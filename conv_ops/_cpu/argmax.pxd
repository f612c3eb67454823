from .parallel cimport Status
from .problem cimport Operands, Problem


cdef Status pool_with_indices(const Problem* problem, Operands* operands) noexcept nogil
