# The lane-wise parts of a norm's gradient.

from libc.math cimport INFINITY

from conv_ops._cpu.items cimport F32, i64, size_of
from conv_ops._cpu.jobs cimport Exponent, Slopes, Span
from conv_ops._cpu.rows.simd cimport Real, Vec


cdef inline Vec[Real] read_reals(
    const char* items, int kind, i64 lane, i64 count, Real like
) noexcept nogil:
    cdef Vec[Real] v
    if count == v.lanes() and kind == v.kind():
        return v.load(items + lane * sizeof(Real))
    items += lane * size_of(kind)
    return v.gather(items, kind, 1, count, items, items + count * size_of(kind))


cdef inline Vec[Real] lowest_margin(Vec[Real] lowest, Vec[Real] v, Real limit) noexcept nogil:
    """Make `lowest` negative where `v` is NaN, or is not 0 and is out of range."""
    cdef Vec[Real] size = v.abs().smaller(v.all(INFINITY)), zero = v.all(0)
    return lowest.smaller(
        (v.all(limit) - size).smaller(size.if_equal(zero, zero, size - v.all(1 / limit)))
    )


cdef void slopes_as(const Span* shared_span, Slopes* shared_job, Real like) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef Slopes job = shared_job[0]
    cdef Exponent exponent = job.exponent
    cdef Vec[Real] base, v, zero = v.all(0), margin = zero
    cdef i64 count, lane = 0
    while lane < span.width:
        count = min(span.width - lane, v.lanes())
        base = read_reals(span.src, job.src_kind, lane, count, like)
        margin = lowest_margin(margin, base, <Real>job.src_limit)
        if span.dst == NULL:
            lane += count
            continue
        v = read_reals(job.factors, job.factor_kind, lane, count, like)
        if job.factor_limit:
            margin = lowest_margin(margin, v, <Real>job.factor_limit)
        if exponent.value:
            v = v * raised(base.abs(), &exponent, like)
        v = base.if_equal(zero, zero, v ^ (base & v.all(-0.0)))
        if count == v.lanes() and job.dst_kind == v.kind():
            v.store(span.dst + lane * sizeof(Real))
        else:
            v.scatter(span.dst + lane * size_of(job.dst_kind), job.dst_kind, 1, count)
        lane += count
    shared_job.out_of_range = margin.any_negative()


cdef void slopes(const Span* span, void* argument) noexcept nogil:
    cdef Slopes* job = <Slopes*>argument
    if job.work == F32:
        slopes_as(span, job, <float>0)
    else:
        slopes_as(span, job, <double>0)
