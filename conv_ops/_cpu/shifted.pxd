from .parallel cimport Status
from .problem cimport Operands, Problem


cdef bint taps_are_shifts(const Problem* problem) noexcept nogil
cdef Status shift_planes(const Problem* problem, Operands* operands, bint folds) noexcept nogil
