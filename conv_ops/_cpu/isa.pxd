from .jobs cimport RowKernels


cdef const RowKernels* row_kernels() noexcept nogil
