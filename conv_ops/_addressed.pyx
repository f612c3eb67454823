"""A kernel that needs only the addresses of its operands, so that a tiny call makes no views."""

cimport numpy as cnp

cnp.import_array()


cdef class AddressedKernel:
    """The operands are a request's inputs and then its outputs, dense and aligned."""

    cdef int run(self, char** operands) except -1:
        raise NotImplementedError

    def __call__(self, *arrays):
        cdef char* operands[MOST_OPERANDS]
        cdef Py_ssize_t i
        for i in range(min(len(arrays), MOST_OPERANDS)):
            operands[i] = <char*>cnp.PyArray_DATA(<cnp.ndarray?>arrays[i])
        self.run(operands)

    def at(self, list addresses):
        """Run on memory that the caller keeps alive."""
        cdef char* operands[MOST_OPERANDS]
        cdef Py_ssize_t i
        for i in range(min(len(addresses), MOST_OPERANDS)):
            operands[i] = <char*><size_t>addresses[i]
        self.run(operands)
