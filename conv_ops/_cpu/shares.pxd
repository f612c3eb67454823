from .parallel cimport Status
from .problem cimport Operands, Problem


cdef Status avg_pool_backward(const Problem* problem, Operands* operands) noexcept nogil
