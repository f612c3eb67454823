cdef enum:
    MOST_OPERANDS = 5

cdef class AddressedKernel:
    cdef int run(self, char** operands) except -1
