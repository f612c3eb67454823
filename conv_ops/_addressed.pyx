"""A kernel that needs only the addresses of its operands, so that a tiny call makes no views."""

cimport numpy as cnp

cnp.import_array()


cdef class AddressedKernel:
    """The operands are a request's inputs and then its outputs, dense and aligned."""

    cdef int run(self, char** operands) except -1:
        raise NotImplementedError

    def __call__(self, *arrays):
        self.at([<size_t>cnp.PyArray_DATA(<cnp.ndarray?>array) for array in arrays])

    def at(self, list addresses):
        """Run on memory that the caller keeps alive."""
        cdef char* operands[MOST_OPERANDS]
        cdef int i
        if len(addresses) != self.operand_count:
            raise TypeError(f"this kernel takes {self.operand_count} arrays, not {len(addresses)}")
        for i in range(self.operand_count):
            operands[i] = <char*><size_t>addresses[i]
        self.run(operands)
