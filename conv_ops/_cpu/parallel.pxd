from .items cimport i64

cdef enum:
    # Long runs of arrays that fit in a typical last cache arrive quicker without prefetching.
    CACHED_BYTES = 20 << 20

cdef enum Status:
    DONE
    NO_MEMORY
    INTERRUPTED
    BAD_INDEX

# Runs task `index`. `scratch` is the thread's own, and keeps what its last task left there.
ctypedef void (*Task)(const void* plan, char* scratch, i64 index) noexcept nogil

cdef struct Workload:
    Task task
    const void* plan
    i64 tasks
    # Bytes of scratch per thread, and how many of the first start as zero.
    i64 scratch, zeroed
    # Roughly the bytes that all tasks move, or the equal in arithmetic.
    double cost
    # Whether a Python thread called, so that signal handlers should run.
    bint interruptible


cdef int thread_count() noexcept nogil
cdef Status run_tasks(Workload work) noexcept nogil
# For a task that can be long to ask now and then. After a yes, its results do not matter.
cdef bint is_interrupted() noexcept nogil


cdef inline i64 reserve(i64* total, i64 size) noexcept nogil:
    """Add an aligned region to a scratch size, and return its offset."""
    cdef i64 offset = total[0]
    # Saturate, so that an absurd size fails to allocate instead of wrapping.
    total[0] = min(offset + ((min(size, <i64>1 << 61) + 63) & ~63), <i64>1 << 61)
    return offset
