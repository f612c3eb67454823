from .parallel cimport Status
from .problem cimport Operands, Problem

cdef Status conv(const Problem* problem, Operands* operands) noexcept nogil
cdef Status conv_transpose(const Problem* problem, Operands* operands) noexcept nogil
cdef Status conv_weight_backward(const Problem* problem, Operands* operands) noexcept nogil
