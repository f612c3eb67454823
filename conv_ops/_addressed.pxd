cdef enum:
    MOST_OPERANDS = 5

cdef class AddressedKernel:
    cdef int operand_count

    cdef int run(self, char** operands) except -1
