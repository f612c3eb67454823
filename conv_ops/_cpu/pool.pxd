from .parallel cimport Status
from .problem cimport Operands, Problem


cdef Status pool(const Problem* problem, Operands* operands) noexcept nogil
cdef Problem simplified(const Problem* original) noexcept nogil
