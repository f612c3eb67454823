from .extents cimport Listing
from .items cimport i64
from .problem cimport Operands, Problem
from .tiling cimport Block

# The start of a thread's scratch for checks. It must begin as zeros.
cdef struct CheckState:
    Listing rows, columns


cdef i64 check_scratch_size(const Problem* problem) noexcept nogil
cdef void check_indices(
    const Problem* problem, Operands* operands, const Block* windows, char* scratch
) noexcept nogil
