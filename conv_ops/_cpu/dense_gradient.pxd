from .correlation cimport Correlation
from .parallel cimport Status

cdef Status dense_weight_backward(const Correlation* conv) noexcept nogil
