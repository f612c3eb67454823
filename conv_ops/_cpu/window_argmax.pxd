from .parallel cimport Status
from .problem cimport Operands, Problem


cdef Status argmax_by_windows(const Problem* problem, Operands* operands, int work) noexcept nogil
