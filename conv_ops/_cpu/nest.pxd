from .items cimport i64
from .jobs cimport RowKernel, Sweep
from .tiling cimport MOST_DIMS, View

cdef struct Loop:
    i64 count, dst, src, aux

# Loops in any order, of which one becomes the vector lanes. Strides are in bytes.
cdef struct Nest:
    char* dst
    const char* src
    const char* begin
    const char* end
    i64 aux
    int depth
    bint empty
    # Once arranged, its `dst` and `src` are in items.
    Loop lanes
    Loop[2 * MOST_DIMS] loops


cdef void arrange(Nest* nest, const Sweep* job) noexcept nogil
cdef void arrange_around(Nest* nest, Loop lanes) noexcept nogil
cdef void run_nest(const Nest* nest, RowKernel kernel, void* job) noexcept nogil
cdef void copy_nest(Nest* nest, i64 itemsize) noexcept nogil
cdef void sweep_nest(Nest* nest, const Sweep* job) noexcept nogil


cdef inline void start_nest(Nest* nest, const View* dst, const View* src) noexcept nogil:
    nest.dst, nest.src, nest.begin, nest.end = dst.data, src.data, src.begin, src.end
    nest.aux, nest.depth, nest.empty = 0, 0, False


cdef inline void add_loop(Nest* nest, i64 count, i64 dst, i64 src, i64 aux) noexcept nogil:
    if count > 1:
        nest.loops[nest.depth] = Loop(count, dst, src, aux)
        nest.depth += 1
    elif count < 1:
        nest.empty = True


cdef inline void nest_over(
    Nest* nest, const View* dst, const View* src, const i64* counts, int dims, int skipped
) noexcept nogil:
    """Start a nest over every dimension of two views but `skipped`, which may be -1."""
    cdef int dim
    start_nest(nest, dst, src)
    for dim in range(dims):
        if dim != skipped:
            add_loop(nest, counts[dim], dst.strides[dim], src.strides[dim], 0)
