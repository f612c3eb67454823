# The largest tap of each window, and where it lies. The source is a staged tile of work items.

from libc.math cimport INFINITY

from conv_ops._cpu.items cimport F32, i64, size_of
from conv_ops._cpu.jobs cimport Argmax, Span
from conv_ops._cpu.rows.simd cimport Real, Vec


cdef inline void argmax_rows(const Span* shared_span, Argmax* job, int step, Real flip) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef Vec[Real] v, best, where, nan_free, worst_place
    cdef i64 block, row, lane, count, tap, base, cell, size = size_of(job.dst_kind)
    cdef i64 taps = job.taps
    cdef const i64* offsets = job.offsets
    cdef const Real* positions = <const Real*>job.positions
    cdef const char* src
    cdef bint omit_nan = job.omit_nan
    cdef Vec[Real] undecided = v.all(-2.0 ** 30), lane_places = v.ramp() * v.all(span.aux_step)
    worst_place = v.all(0)
    for block in range(span.blocks):
        for row in range(span.rows):
            cell = span.dst - job.values + block * span.dst_block + row * span.dst_row
            cell = cell >> (size // 2 - size // 8)
            lane = 0
            while lane < span.width:
                count = min(span.width - lane, v.lanes())
                src = span.src + block * span.src_block + row * span.src_row
                src += lane * span.src_step * sizeof(Real)
                best, where, nan_free = v.all(-INFINITY), undecided, v.all(0)
                for tap in range(taps):
                    if step:
                        v = v.load_every(src + offsets[tap], step)
                    else:
                        v = v.gather(
                            src + offsets[tap], v.kind(), span.src_step, count, span.begin, span.end
                        )
                    v = v ^ v.all(flip)
                    where = v.if_above(best, v.all(positions[tap]), where)
                    best = v.larger(best)
                    # No sum of magnitudes is NaN unless one of them is.
                    nan_free = nan_free + v.abs()
                if not omit_nan:
                    where = nan_free.if_nan(undecided, where)
                where = v.all(count).if_above(v.ramp(), where, v.all(0))
                worst_place = worst_place.smaller(where)
                best = best ^ v.all(flip)
                if job.dst_kind == v.kind():
                    best.store_first(job.values + (cell + lane) * size, count)
                else:
                    best.scatter(job.values + (cell + lane) * size, job.dst_kind, 1, count)
                base = span.aux + block * span.aux_block + row * span.aux_row + lane * span.aux_step
                (where + lane_places).store_indices(job.indices + cell + lane, base, count)
                lane += count
    job.undecided |= worst_place.any_negative()


cdef void argmax_as(const Span* span, Argmax* job, Real flip) noexcept nogil:
    if span.src_step == 1:
        argmax_rows(span, job, 1, flip)
    elif span.src_step == 2:
        argmax_rows(span, job, 2, flip)
    else:
        argmax_rows(span, job, 0, flip)


cdef void argmax(const Span* span, void* argument) noexcept nogil:
    cdef Argmax* job = <Argmax*>argument
    if job.work == F32:
        argmax_as(span, job, (<const float*>job.flip.bytes)[0])
    else:
        argmax_as(span, job, (<const double*>job.flip.bytes)[0])
