# im2col and col2im where each tap is the whole plane, shifted, with some cells masked. Vectors run
# on across rows, so planes with short rows fill them too. `rows` counts planes.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t

from conv_ops._cpu.items cimport i64
from conv_ops._cpu.jobs cimport Shifts, Span
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Bits, Real, Vec, Work, prefetch_near

cdef enum:
    AHEAD_BYTES = 1024


cdef inline Vec[Work] read_shifted(
    const Span* span, const char* src, uint64_t on_data, bint careful, Work fill
) noexcept nogil:
    cdef Vec[Work] v
    if careful and (src < span.begin or span.end - src < VECTOR_BYTES):
        v = v.gather(src, v.kind(), 1, v.lanes(), span.begin, span.end)
    else:
        v = v.load(src)
    return v.where(on_data, v.all(fill))


cdef inline void unfold_plane(
    const Span* span, const Shifts* job, char* dst, const char* src, bint careful, Bits fill
) noexcept nogil:
    cdef Vec[Bits] v
    cdef i64 tap, vector, whole = span.width // v.lanes(), rest = span.width % v.lanes()
    cdef const uint64_t* masks = job.masks
    cdef const char* source
    cdef char* to
    for tap in range(job.taps):
        source = src + job.src_offsets[tap]
        to = dst + job.dst_offsets[tap]
        for vector in range(whole):
            v = read_shifted(span, source + vector * VECTOR_BYTES, masks[vector], careful, fill)
            v.store(to + vector * VECTOR_BYTES)
        if rest:
            v = read_shifted(span, source + whole * VECTOR_BYTES, masks[whole], careful, fill)
            v.store_first(to + whole * VECTOR_BYTES, rest)
        masks += whole + (rest > 0)


cdef inline void fold_plane(
    const Span* span, const Shifts* job, char* dst, const char* src, bint careful, Real zero
) noexcept nogil:
    cdef Vec[Real] a, b, c, d
    cdef i64 lanes = a.lanes(), vectors = (span.width + lanes - 1) // lanes, vector = 0, tap, line
    # Each tap is a stream, and they are too many and too short for the hardware to follow.
    cdef i64 ahead = span.src_row if span.width * sizeof(Real) < 2 * AHEAD_BYTES else AHEAD_BYTES
    cdef const uint64_t* masks
    cdef const char* at
    while vector + 4 <= vectors:
        a = b = c = d = a.all(zero)
        for tap in range(job.taps):
            at = src + vector * VECTOR_BYTES + job.src_offsets[tap]
            masks = job.masks + tap * vectors + vector
            for line in range(4 * VECTOR_BYTES // 64):
                prefetch_near(at + ahead + 64 * line)
            a = a + read_shifted(span, at, masks[0], careful, zero)
            b = b + read_shifted(span, at + VECTOR_BYTES, masks[1], careful, zero)
            c = c + read_shifted(span, at + 2 * VECTOR_BYTES, masks[2], careful, zero)
            d = d + read_shifted(span, at + 3 * VECTOR_BYTES, masks[3], careful, zero)
        a.store(dst + vector * VECTOR_BYTES)
        b.store(dst + (vector + 1) * VECTOR_BYTES)
        c.store(dst + (vector + 2) * VECTOR_BYTES)
        d.store_first(
            dst + (vector + 3) * VECTOR_BYTES, min(span.width - (vector + 3) * lanes, lanes)
        )
        vector += 4
    for vector in range(vector, vectors):
        a = a.all(zero)
        for tap in range(job.taps):
            at = src + vector * VECTOR_BYTES + job.src_offsets[tap]
            prefetch_near(at + ahead)
            a = a + read_shifted(span, at, job.masks[tap * vectors + vector], careful, zero)
        a.store_first(dst + vector * VECTOR_BYTES, min(span.width - vector * lanes, lanes))


cdef void shift_planes(const Span* shared_span, const Shifts* shared_job, Work fill) noexcept nogil:
    """Sum the taps if `Work` is real, or else copy each out."""
    cdef Span span = shared_span[0]
    cdef Shifts job = shared_job[0]
    cdef i64 block, row, tap, lowest = job.src_offsets[0], highest = lowest
    cdef char* dst
    cdef const char* src
    for tap in range(job.taps):
        lowest, highest = min(lowest, job.src_offsets[tap]), max(highest, job.src_offsets[tap])
    highest += span.width * sizeof(Work) + VECTOR_BYTES
    for block in range(span.blocks):
        for row in range(span.rows):
            dst = span.dst + block * span.dst_block + row * span.dst_row
            src = span.src + block * span.src_block + row * span.src_row
            if src - span.begin < -lowest or span.end - src < highest:
                if Work in Real:
                    fold_plane(shared_span, shared_job, dst, src, True, fill)
                else:
                    unfold_plane(shared_span, shared_job, dst, src, True, fill)
            elif Work in Real:
                fold_plane(&span, &job, dst, src, False, fill)
            else:
                unfold_plane(&span, &job, dst, src, False, fill)


cdef void shifts(const Span* span, void* argument) noexcept nogil:
    cdef const Shifts* job = <const Shifts*>argument
    cdef const void* fill = &job.fill
    if job.dst_offsets == NULL and job.itemsize == 4:
        shift_planes(span, job, <float>0)
    elif job.dst_offsets == NULL:
        shift_planes(span, job, <double>0)
    elif job.itemsize == 4:
        shift_planes(span, job, (<const int32_t*>fill)[0])
    elif job.itemsize == 8:
        shift_planes(span, job, (<const int64_t*>fill)[0])
    elif job.itemsize == 2:
        shift_planes(span, job, (<const int16_t*>fill)[0])
    else:
        shift_planes(span, job, (<const uint8_t*>fill)[0])
