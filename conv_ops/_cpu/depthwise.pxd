from .parallel cimport Status
from .problem cimport Operands, Problem


cdef Status depthwise_conv(const Problem* problem, Operands* operands) noexcept nogil
cdef Status depthwise_transpose(const Problem* problem, Operands* operands) noexcept nogil
cdef Status depthwise_weight_backward(const Problem* problem, Operands* operands) noexcept nogil
