# The largest tap of each window, and where it lies. The source is work items, with no borders.

from libc.math cimport INFINITY

from conv_ops._cpu.items cimport F16, F32, i64, size_of
from conv_ops._cpu.jobs cimport Argmax, Span
from conv_ops._cpu.rows.simd cimport Real, Vec

cdef enum:
    # Stays negative when any position within a row of vectors is added.
    UNDECIDED = -(1 << 30)


cdef inline bint argmax_rows(
    const Span* shared_span, const Argmax* shared_job, int step, int few_taps, Real flip
) noexcept nogil:
    """Return whether any window is undecided. A `step` or `few_taps` of 0 reads the job."""
    cdef Span span = shared_span[0]
    cdef Argmax job = shared_job[0]
    cdef Vec[Real] v, best, where, nan_free, least = v.all(0)
    cdef Vec[Real] lane_places = v.ramp() * v.all(span.aux_step)
    cdef i64 block, row, lane, count, tap, base, cell, size = size_of(job.dst_kind)
    cdef const Real* positions = <const Real*>job.positions
    cdef const char* src
    for block in range(span.blocks):
        for row in range(span.rows):
            cell = span.dst - job.values + block * span.dst_block + row * span.dst_row
            cell = cell >> (size // 2 - size // 8)
            src = span.src + block * span.src_block + row * span.src_row
            base, lane = span.aux + block * span.aux_block + row * span.aux_row, 0
            while lane < span.width:
                count = min(span.width - lane, v.lanes())
                best, where = v.all(-INFINITY), v.all(UNDECIDED)
                for tap in range(few_taps or job.taps):
                    if step:
                        v = v.load_every(src + job.offsets[tap], step)
                    else:
                        v = v.gather(
                            src + job.offsets[tap], v.kind(), span.src_step, count, span.begin,
                            span.end,
                        )
                    v = v ^ v.all(flip)
                    where = v.if_above(best, v.all(positions[tap]), where)
                    best = v.larger(best)
                    # A sum may be NaN when none of its terms is, which costs only a second look.
                    nan_free = nan_free + v if tap else v
                if not job.omit_nan:
                    where = nan_free.if_nan(v.all(UNDECIDED), where)
                best = best ^ v.all(flip)
                if job.dst_kind == v.kind():
                    best.store_first(job.values + (cell + lane) * sizeof(Real), count)
                elif Real is float and job.dst_kind == F16:
                    best.store_as(job.values + (cell + lane) * 2, F16, 1, count)
                else:
                    best.scatter(job.values + (cell + lane) * size, job.dst_kind, 1, count)
                if count < v.lanes():
                    where = v.all(count).if_above(v.ramp(), where, v.all(0))
                least = least.smaller(where)
                (where + lane_places).store_indices(job.indices + cell + lane, base, count)
                lane, base = lane + v.lanes(), base + v.lanes() * span.aux_step
                src += v.lanes() * span.src_step * sizeof(Real)
    return least.any_negative()


cdef inline bint argmax_by_count(
    const Span* span, const Argmax* job, int step, Real flip
) noexcept nogil:
    if job.taps == 4:
        return argmax_rows(span, job, step, 4, flip)
    if job.taps == 9:
        return argmax_rows(span, job, step, 9, flip)
    return argmax_rows(span, job, step, 0, flip)


cdef void argmax_as(const Span* span, Argmax* job, Real flip) noexcept nogil:
    if span.src_step == 1:
        job.undecided |= argmax_by_count(span, job, 1, flip)
    elif span.src_step == 2:
        job.undecided |= argmax_by_count(span, job, 2, flip)
    elif span.src_step == 3:
        job.undecided |= argmax_rows(span, job, 3, 0, flip)
    elif span.src_step == 4:
        job.undecided |= argmax_rows(span, job, 4, 0, flip)
    else:
        job.undecided |= argmax_rows(span, job, 0, 0, flip)


cdef void argmax(const Span* span, void* argument) noexcept nogil:
    cdef Argmax* job = <Argmax*>argument
    if job.work == F32:
        argmax_as(span, job, (<const float*>job.flip.bytes)[0])
    else:
        argmax_as(span, job, (<const double*>job.flip.bytes)[0])
