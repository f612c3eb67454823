from .parallel cimport Status
from .problem cimport Operands, Problem


cdef Status max_pool_backward(const Problem* problem, Operands* operands) noexcept nogil
cdef Status lp_backward_by_windows(const Problem* problem, Operands* operands) noexcept nogil
cdef Status max_unpool(const Problem* problem, Operands* operands) noexcept nogil
