from .parallel cimport Status
from .problem cimport Operands, Problem


cdef Status im2col(const Problem* problem, Operands* operands) noexcept nogil
