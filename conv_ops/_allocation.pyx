"""Allocate host results: ordinary NumPy arrays, placed where kernels fill them fastest.

A large result starts on a cache line, so that vector stores do not straddle two. The C library
hands large freed blocks back to the system, and faulting in new ones takes longer than any kernel,
so the last two are kept for results of their size. A result of another size frees both first.
"""

from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset, strcpy

from ._limits import memory_limit

cdef extern from * nogil:
    """
    #include <sys/mman.h>
    #ifndef MADV_HUGEPAGE
    #define MADV_HUGEPAGE MADV_NORMAL
    #endif
    #define atomic_swap(cell, value) __atomic_exchange_n(cell, value, __ATOMIC_ACQ_REL)
    """
    enum:
        MADV_FREE, MADV_HUGEPAGE
    int madvise(void* address, size_t size, int advice)
    void* atomic_swap(void** cell, void* value)

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void*, size_t) noexcept nogil
        void* (*calloc)(void*, size_t, size_t) noexcept nogil
        void* (*realloc)(void*, void*, size_t) noexcept nogil
        void (*free)(void*, void*, size_t) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char[127] name
        unsigned char version
        PyDataMemAllocator allocator

    # The handler belongs to the current context, not to the process.
    object PyDataMem_SetHandler(object handler)
    object PyArray_Empty(int ndim, cnp.npy_intp* shape, cnp.dtype dtype, int fortran)

cnp.import_array()

cdef enum:
    CACHE_LINE = 64
    # A load waits for an earlier store whose address is alike modulo this. Large inputs start
    # near a multiple of it, so results start halfway between two.
    ALIASING_PERIOD = 4096
    PAGE = 64 << 10
    LEAST_ALIGNED = 256 << 10
    LEAST_HUGE_PAGED = 4 << 20
    LEAST_KEPT = 1 << 20
    # The system may take back the pages of a kept block this large.
    LEAST_RECLAIMABLE = 32 << 20
    MOST_KEPT = 256 << 20

# Stands just before a block's data.
cdef struct Header:
    void* start
    size_t size

cdef void* newer_kept = NULL
cdef void* older_kept = NULL


cdef inline Header* header_of(void* data) noexcept nogil:
    return <Header*>data - 1


cdef void advise(void* data, int advice) noexcept nogil:
    cdef size_t skipped = -<size_t>data % PAGE
    madvise(<char*>data + skipped, (header_of(data).size - skipped) // PAGE * PAGE, advice)


cdef inline bint fits(void* data, size_t size) noexcept nogil:
    return data != NULL and size <= header_of(data).size <= size + size // 8


cdef inline void discard(void* data) noexcept nogil:
    if data != NULL:
        free(header_of(data).start)


cdef void* take_kept(size_t size) noexcept nogil:
    cdef void* data = atomic_swap(&newer_kept, NULL)
    cdef void* other = atomic_swap(&older_kept, NULL)
    if not fits(data, size):
        data, other = other, data
    if fits(data, size):
        discard(atomic_swap(&newer_kept, other))
        return data
    discard(data)
    discard(other)
    return NULL


cdef void* allocate(void* _context, size_t size) noexcept nogil:
    cdef void* data = take_kept(size) if size >= LEAST_KEPT else NULL
    if data != NULL:
        return data
    cdef char* start = <char*>malloc(size + ALIASING_PERIOD + CACHE_LINE)
    if start == NULL:
        return NULL
    data = (
        start + CACHE_LINE + (ALIASING_PERIOD // 2 - CACHE_LINE - <size_t>start) % ALIASING_PERIOD
    )
    header_of(data)[0] = Header(start, size)
    if size >= LEAST_HUGE_PAGED:
        advise(data, MADV_HUGEPAGE)
    return data


cdef void release(void* _context, void* data, size_t _size) noexcept nogil:
    if data != NULL and LEAST_KEPT <= header_of(data).size <= MOST_KEPT:
        if header_of(data).size >= LEAST_RECLAIMABLE:
            advise(data, MADV_FREE)
        data = atomic_swap(&older_kept, atomic_swap(&newer_kept, data))
    discard(data)


cdef void* allocate_zeros(void* context, size_t count, size_t itemsize) noexcept nogil:
    cdef void* data = allocate(context, count * itemsize)
    return data if data == NULL else memset(data, 0, count * itemsize)


cdef void* resize(void* context, void* old, size_t size) noexcept nogil:
    cdef void* data = allocate(context, size)
    if data != NULL and old != NULL:
        memcpy(data, old, min(size, header_of(old).size))
        release(context, old, 0)
    return data


cdef PyDataMem_Handler handler
strcpy(handler.name, b"conv_ops")
handler.version = 1
handler.allocator = PyDataMemAllocator(NULL, allocate, allocate_zeros, resize, release)
cdef object handler_capsule = PyCapsule_New(&handler, b"mem_handler", NULL)


cdef object plain_array(int ndim, cnp.npy_intp* shape, cnp.dtype dtype):
    # PyArray_Empty takes over this reference.
    Py_INCREF(dtype)
    return PyArray_Empty(ndim, shape, dtype, 0)


cdef object new_array(int ndim, cnp.npy_intp* shape, cnp.dtype dtype, double nbytes):
    if nbytes < LEAST_ALIGNED:
        return plain_array(ndim, shape, dtype)
    if nbytes >= LEAST_RECLAIMABLE and nbytes > memory_limit():
        raise MemoryError
    previous = PyDataMem_SetHandler(handler_capsule)
    try:
        return plain_array(ndim, shape, dtype)
    finally:
        PyDataMem_SetHandler(previous)


def empty(shape, cnp.dtype dtype):
    """Return a new C-contiguous array, or raise `MemoryError`."""
    cdef cnp.npy_intp[64] sizes
    cdef double nbytes = dtype.itemsize
    for axis, size in zip(range(64), shape):
        sizes[axis], nbytes = size, nbytes * size
    return new_array(len(shape), sizes, dtype, nbytes)
