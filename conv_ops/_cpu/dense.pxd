from .correlation cimport Correlation
from .parallel cimport Status

cdef Status dense_conv(const Correlation* conv) noexcept nogil
