from .parallel cimport Status
from .problem cimport Operands, Problem


cdef Status col2im(const Problem* problem, Operands* operands) noexcept nogil
