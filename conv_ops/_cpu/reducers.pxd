# Set up sweeps: the work type, identity and ordering that each reducer and dtype needs.

from libc.math cimport INFINITY, NAN
from libc.string cimport memcpy, memset

from .items cimport (
    F32, F64, I16, I32, I64, U8, Item, i64, is_real, is_signed, size_of, write_integer, write_real,
)
from .jobs cimport MAX, MAX_OMITTING_NAN, SUM, Sweep
from .problem cimport REDUCE_MIN, Problem

cdef extern from *:
    """
    static const int64_t ZERO_OFFSET[1] = {0};
    """
    const i64* ZERO_OFFSET

cdef enum:
    # More float32 additions in a row than this would be less accurate than NumPy's pairwise sum.
    LONGEST_FLOAT32_CHAIN = 96


cdef inline Item real_item(int kind, double value) noexcept nogil:
    cdef Item item
    item.bits = 0
    write_real(item.bytes, kind, value)
    return item


cdef inline Sweep sum_sweep(int work) noexcept nogil:
    """A sum of one tap, from and to `work`. With other kinds, it converts."""
    cdef Sweep job
    memset(&job, 0, sizeof(job))
    job.op, job.work, job.src_kind, job.dst_kind = SUM, work, work, work
    job.taps, job.offsets = 1, ZERO_OFFSET
    return job


cdef inline int order_work(int kind) noexcept nogil:
    """The work type that orders items of `kind`. Integers keep their width."""
    if is_real(kind):
        return F64 if kind == F64 else F32
    return U8 if size_of(kind) == 1 else I16 if size_of(kind) == 2 else (
        I32 if size_of(kind) == 4 else I64
    )


cdef inline int as_stored(int kind, int work) noexcept nogil:
    """The kind to name in a job: a narrow integer work type reads its like as plain bits."""
    return kind if is_real(work) or size_of(kind) != size_of(work) else work


cdef inline Item lowest_item(const Problem* problem, int kind, bint highest) noexcept nogil:
    cdef Item item
    cdef i64 top_bit = <i64>(<size_t>1 << (8 * size_of(kind) - 1))
    if is_real(kind):
        return real_item(kind, INFINITY if highest else -INFINITY)
    item.bits = 0
    if problem.is_bool:
        write_integer(item.bytes, kind, highest)
    else:
        write_integer(item.bytes, kind, (top_bit if is_signed(kind) else 0) ^ -<i64>highest)
    return item


cdef inline Sweep extreme_sweep(const Problem* problem) noexcept nogil:
    """A max or min of one tap, from and to its work type."""
    cdef int kind = problem.kind, work = order_work(kind)
    cdef bint smallest = problem.reducer == REDUCE_MIN
    cdef Sweep job = sum_sweep(work)
    cdef i64 top_bit = <i64>(<size_t>1 << (8 * size_of(work) - 1))
    job.op = MAX
    job.identity = lowest_item(problem, work if is_real(work) else kind, smallest)
    if is_real(work):
        write_integer(job.flip.bytes, work, top_bit if smallest else 0)
        if problem.omit_nan:
            job.op, job.identity = MAX_OMITTING_NAN, real_item(work, NAN)
    else:
        write_integer(
            job.flip.bytes, work,
            (top_bit if is_signed(kind) != is_signed(work) else 0) ^ -<i64>smallest,
        )
    return job


cdef inline int sum_work(
    const Problem* problem, double terms, double chain, bint divides
) noexcept nogil:
    """The narrowest work type for a sum of `terms` items, at most `chain` of them in a row."""
    cdef bint wide = problem.kind == F64 or problem.result_kind == F64
    if is_real(problem.kind):
        return F64 if wide or chain > LONGEST_FLOAT32_CHAIN else F32
    if not divides and not is_real(problem.result_kind):
        return I64
    # Below this, integer sums are exact and their quotients round to the right integer.
    return F32 if not wide and largest_sum(problem, terms) <= 2.0 ** 22 else F64


cdef inline double largest_sum(const Problem* problem, double terms) noexcept nogil:
    cdef double half = <i64>1 << (4 * size_of(problem.kind))
    return half * half * terms


cdef inline void fill_items(char* buffer, i64 size, const char* item, i64 itemsize) noexcept nogil:
    """Fill `size` bytes with copies of `item`, or with zeros if that is NULL."""
    cdef i64 done = itemsize
    if item == NULL or size == 0:
        memset(buffer, 0, size)
        return
    memcpy(buffer, item, itemsize)
    while done < size:
        memcpy(buffer + done, buffer, min(done, size - done))
        done *= 2
