from .parallel cimport Status
from .problem cimport Operands, Problem


cdef Status order_pool(const Problem* problem, Operands* operands) noexcept nogil
