# The lane-wise parts of a norm's gradient.

from libc.math cimport INFINITY

from conv_ops._cpu.items cimport F32, i64, size_of
from conv_ops._cpu.jobs cimport Slopes, Span
from conv_ops._cpu.rows.simd cimport Real, Vec


cdef inline Vec[Real] read_reals(
    const char* items, int kind, i64 lane, i64 count, bint plain, Real like
) noexcept nogil:
    """`plain` promises a whole vector of the work type, so that the loop around makes no call."""
    cdef Vec[Real] v
    if plain or (count == v.lanes() and kind == v.kind()):
        return v.load(items + lane * sizeof(Real))
    items += lane * size_of(kind)
    return v.gather(items, kind, 1, count, items, items + count * size_of(kind))


cdef inline bint lanes_fit(
    const char* items, int kind, i64 lane, i64 stop, bint plain, Real limit
) noexcept nogil:
    cdef Vec[Real] v, one = v.all(1), largest = one, smallest = one
    while lane < stop:
        v = read_reals(items, kind, lane, min(stop - lane, v.lanes()), plain, limit).abs()
        # A NaN counts as infinite.
        v = v.smaller(v.all(INFINITY))
        largest = largest.larger(v)
        smallest = smallest.smaller(v.if_equal(v.all(0), one, v))
        lane += v.lanes()
    return not (v.all(limit) - largest).smaller(smallest - v.all(1 / limit)).any_negative()


cdef bint all_fit(const char* items, int kind, i64 count, Real limit) noexcept nogil:
    cdef Vec[Real] v
    cdef i64 plain = count - count % v.lanes() if kind == v.kind() else 0
    return (
        lanes_fit(items, kind, 0, plain, True, limit)
        and lanes_fit(items, kind, plain, count, False, limit)
    )


cdef inline void write_slopes(
    Span span, Slopes job, i64 lane, i64 stop, bint plain, Real like
) noexcept nogil:
    cdef Vec[Real] base, v
    cdef i64 count
    while lane < stop:
        count = min(stop - lane, v.lanes())
        base = read_reals(span.src, job.src_kind, lane, count, plain, like)
        v = read_reals(job.factors, job.factor_kind, lane, count, plain, like)
        if job.exponent.whole:
            v = v * whole_power(base.abs(), job.exponent.whole, like)
        elif not plain and job.exponent.value:
            v = v * raised(base.abs(), &job.exponent, like)
        v = base.if_equal(v.all(0), v.all(0), v ^ (base & v.all(-0.0)))
        if plain or (count == v.lanes() and job.dst_kind == v.kind()):
            v.store(span.dst + lane * sizeof(Real))
        else:
            v.scatter(span.dst + lane * size_of(job.dst_kind), job.dst_kind, 1, count)
        lane += v.lanes()


cdef void slopes_as(const Span* span, Slopes* job, Real like) noexcept nogil:
    cdef Vec[Real] v
    cdef i64 plain = 0, width = span.width
    job.out_of_range = not all_fit(span.src, job.src_kind, width, <Real>job.src_limit) or (
        job.factor_limit
        and not all_fit(job.factors, job.factor_kind, width, <Real>job.factor_limit)
    )
    if job.out_of_range or span.dst == NULL:
        return
    if job.dst_kind == job.src_kind == job.factor_kind == v.kind():
        plain = width - width % v.lanes() if job.exponent.whole == job.exponent.value else 0
    write_slopes(span[0], job[0], 0, plain, True, like)
    write_slopes(span[0], job[0], plain, width, False, like)


cdef void slopes(const Span* span, void* argument) noexcept nogil:
    cdef Slopes* job = <Slopes*>argument
    if job.work == F32:
        slopes_as(span, job, <float>0)
    else:
        slopes_as(span, job, <double>0)
