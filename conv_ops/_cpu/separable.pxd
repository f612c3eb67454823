from .parallel cimport Status
from .pass_plan cimport Reduction
from .problem cimport Operands, Problem


cdef Status reduce_separably(
    const Problem* problem, const Reduction* how, Operands* operands
) noexcept nogil
