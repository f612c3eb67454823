from .correlation cimport Correlation
from .parallel cimport Status

cdef Status depthwise_conv(const Correlation* conv) noexcept nogil
cdef Status depthwise_weight_backward(const Correlation* conv) noexcept nogil
