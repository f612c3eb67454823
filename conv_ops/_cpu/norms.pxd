from .parallel cimport Status
from .problem cimport Operands, Problem


cdef Status lp_pool_backward(const Problem* problem, Operands* operands) noexcept nogil
cdef Status lp_pool(const Problem* problem, Operands* operands) noexcept nogil
