# Reduce each of many runs of items to one: global, adaptive and long-strided windows.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from conv_ops._cpu.items cimport F16, F32, F64, I16, I32, U8, i64, size_of
from conv_ops._cpu.jobs cimport KEEP, MAX, SUM, Runs, Span, Sweep
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Real, Vec, Work, rarely

cdef enum:
    # Long sums go in blocks of this many vectors, which keeps their rounding error small.
    BLOCK_VECTORS = 64


cdef inline Vec[Work] read_run(
    const Span* span, const Sweep* job, int kind, const char* src, i64 count, Work flip
) noexcept nogil:
    """Read contiguous items of a literal `kind` as they are, or with ANY whatever the job says."""
    cdef Vec[Work] v
    if kind == ANY or (count < v.lanes() and rarely(span.end - src < VECTOR_BYTES)):
        v = v.gather(src, job.src_kind, span.src_step, count, span.begin, span.end)
    else:
        v = v.load_as(src, kind)
    return (transformed(job, v, <Work>0) if kind == ANY else v) ^ v.all(flip)


cdef inline Work reduce_run(
    const Span* span, const Sweep* job, int op, int kind, const char* src, i64 count, Work flip
) noexcept nogil:
    cdef Vec[Work] total, v, a, b, c, d
    cdef i64 lanes = v.lanes(), way, _round, rounds
    cdef i64 pitch = (
        lanes * (span.src_step * size_of(job.src_kind) if kind == ANY else size_of(kind))
    )
    cdef Vec[Work] identity = v.all((<const Work*>job.identity.bytes)[0]) ^ v.all(flip)
    total = identity
    while count >= 4 * lanes:
        rounds = min(count // (4 * lanes), <i64>BLOCK_VECTORS // 4)
        a = b = c = d = identity
        for _round in range(rounds):
            a = combine(op, a, read_run(span, job, kind, src, lanes, flip), flip)
            b = combine(op, b, read_run(span, job, kind, src + pitch, lanes, flip), flip)
            c = combine(op, c, read_run(span, job, kind, src + 2 * pitch, lanes, flip), flip)
            d = combine(op, d, read_run(span, job, kind, src + 3 * pitch, lanes, flip), flip)
            src += 4 * pitch
        v = combine(op, combine(op, a, b, flip), combine(op, c, d, flip), flip)
        total = combine(op, total, v, flip)
        count -= rounds * 4 * lanes
    while count >= lanes:
        total = combine(op, total, read_run(span, job, kind, src, lanes, flip), flip)
        src, count = src + pitch, count - lanes
    if count:
        v = read_run(span, job, kind, src, count, flip)
        total = combine(op, total, v.all(<Work>count).if_above(v.ramp(), v, identity), flip)
    for way in range(6):
        if (32 >> way) < VECTOR_BYTES and (32 >> way) >= <i64>sizeof(Work):
            total = combine(op, total, total.swapped(32 >> way), flip)
    return (total ^ v.all(flip)).lane(0)


cdef inline void reduce_runs(
    const Span* shared_span, const Runs* job, int op, int kind, Work flip
) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef Sweep how = job.sweep
    cdef i64 block, row, lane
    cdef Work* dst
    cdef const char* src
    for block in range(span.blocks):
        for row in range(span.rows):
            dst = <Work*>(span.dst + block * span.dst_block + row * span.dst_row)
            src = span.src + block * span.src_block + row * span.src_row
            for lane in range(span.width):
                dst[lane] = reduce_run(
                    &span, &how, op, kind, src + job.starts[lane], job.counts[lane], flip
                )


cdef void runs_as(const Span* span, const Runs* job, Work flip) noexcept nogil:
    cdef Vec[Work] v
    cdef const Sweep* how = &job.sweep
    cdef bint plain = span.src_step == 1 and how.transform == KEEP and not how.zero_nans
    cdef int kind = how.src_kind if plain else ANY
    if kind == v.kind() and how.op == MAX:
        reduce_runs(span, job, MAX, v.kind(), flip)
    elif Work in Real and kind == v.kind() and how.op == SUM:
        reduce_runs(span, job, SUM, v.kind(), <Work>0)
    elif Work is float and kind == F16:
        reduce_runs(span, job, how.op, F16, flip)
    elif Work in Real and kind == U8:
        reduce_runs(span, job, SUM, U8, <Work>0)
    else:
        reduce_runs(span, job, how.op, ANY, flip)


cdef void runs(const Span* span, void* argument) noexcept nogil:
    cdef const Runs* job = <const Runs*>argument
    cdef const void* flip = &job.sweep.flip
    if job.sweep.work == F32:
        runs_as(span, job, (<const float*>flip)[0])
    elif job.sweep.work == F64:
        runs_as(span, job, (<const double*>flip)[0])
    elif job.sweep.work == U8:
        runs_as(span, job, (<const uint8_t*>flip)[0])
    elif job.sweep.work == I16:
        runs_as(span, job, (<const int16_t*>flip)[0])
    elif job.sweep.work == I32:
        runs_as(span, job, (<const int32_t*>flip)[0])
    else:
        runs_as(span, job, (<const int64_t*>flip)[0])
