# Sliding reductions along a row, in registers. Joining each lane to the one 1, 2, 4... before it
# doubles what it covers, until that is a whole vector.

from conv_ops._cpu.items cimport F32, i64
from conv_ops._cpu.jobs cimport MAX, SUM, Span, Sweep
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Memory, Real, Vec


cdef inline Vec[Real] extended(
    int op, Vec[Real] newer, Vec[Real] older, void* previous, int distance, Real flip
) noexcept nogil:
    """Join `newer` to `older` as it was `distance` items ago. `previous` keeps its last value."""
    cdef Vec[Real] delayed = older.delayed(older.load(previous), distance)
    older.store(previous)
    return combine(op, delayed, newer, flip)


cdef inline void double_along(const Span* span, const Sweep* job, int op, Real flip) noexcept nogil:
    cdef Vec[Real] v, rest
    cdef Vec[Real] identity = v.all((<const Real*>&job.identity)[0]) ^ v.all(flip)
    cdef Memory[4] last, last_rest
    cdef i64 done = 0, size = span.width * sizeof(Real), taps = job.taps
    cdef char* dst = span.dst
    cdef char* rests = span.dst + span.dst_row
    cdef const char* src = span.src
    cdef int level
    for level in range(4):
        identity.store(&last[level])
        identity.store(&last_rest[level])
    while done < size:
        v = v.load(src + done) if op == SUM else v.load(src + done) ^ v.all(flip)
        rest = v if taps & 1 else identity
        for level in range(4):
            if 1 << level < v.lanes():
                if level and taps & 1 << level:
                    rest = extended(op, v, rest, &last_rest[level], 1 << level, flip)
                v = extended(op, v, v, &last[level], 1 << level, flip)
        if taps >= v.lanes():
            (v if op == SUM else v ^ v.all(flip)).store(dst + done)
        (rest if op == SUM else rest ^ v.all(flip)).store(rests + done)
        done += VECTOR_BYTES


cdef void doubling_as(const Span* span, const Sweep* job, Real flip) noexcept nogil:
    if job.op == SUM:
        double_along(span, job, SUM, flip)
    else:
        double_along(span, job, MAX, flip)


cdef void doubling(const Span* span, void* argument) noexcept nogil:
    """For each item, reduce the vector's worth that ends there into `dst`, and the `taps` modulo
    that which end there into the next row. It reads and writes whole vectors."""
    cdef const Sweep* job = <const Sweep*>argument
    cdef const void* flip = &job.flip
    if job.work == F32:
        doubling_as(span, job, (<const float*>flip)[0])
    else:
        doubling_as(span, job, (<const double*>flip)[0])
