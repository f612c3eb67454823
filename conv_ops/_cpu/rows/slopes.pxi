# The lane-wise parts of a norm's gradient.

from libc.math cimport INFINITY

from conv_ops._cpu.items cimport F32, F64, i64, size_of
from conv_ops._cpu.jobs cimport Slopes, Span
from conv_ops._cpu.rows.simd cimport Vec


cdef inline Vec[double] read_doubles(const char* items, int kind, i64 lane, i64 count) noexcept nogil:
    cdef Vec[double] v
    if count == v.lanes() and kind == F64:
        return v.load(items + 8 * lane)
    if count == v.lanes() and kind == F32:
        return v.load_as(items + 4 * lane, F32)
    items += lane * size_of(kind)
    return v.gather(items, kind, 1, count, items, items + count * size_of(kind))


cdef void slopes(const Span* shared_span, void* argument) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef Slopes job = (<Slopes*>argument)[0]
    cdef Vec[double] base, factor, v, zero = v.all(0), one = v.all(1), largest = one, smallest = one
    cdef i64 count, lane = 0
    while lane < span.width:
        count = min(span.width - lane, v.lanes())
        base = read_doubles(span.src, job.src_kind, lane, count)
        factor = read_doubles(job.factors, job.factor_kind, lane, count)
        v = (factor if job.watches_factors else base).abs()
        largest = largest.larger(v.smaller(v.all(INFINITY)))
        smallest = smallest.smaller(v.if_equal(zero, one, v))
        v = factor * raised(base.abs(), &job.exponent) if job.exponent.value else factor
        v = base.if_equal(zero, zero, v ^ (base & v.all(-0.0)))
        if count == v.lanes() and job.dst_kind == F64:
            v.store(span.dst + 8 * lane)
        else:
            v.scatter(span.dst + lane * size_of(job.dst_kind), job.dst_kind, 1, count)
        lane += count
    v = (v.all(job.limit) - largest).smaller(smallest - v.all(1 / job.limit))
    (<Slopes*>argument).out_of_range = v.any_negative()
