# Reduce each of many runs of items to one: global, adaptive and long-strided windows.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t

from conv_ops._cpu.items cimport BF16, F16, F32, F64, I16, I32, U8, i64, size_of
from conv_ops._cpu.jobs cimport KEEP, MAX, SUM, Runs, Span, Sweep
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Memory, Real, Vec, Work, prefetch_near, rarely

cdef enum:
    # Long sums go in blocks of this many vectors, which keeps their rounding error small.
    BLOCK_VECTORS = 64
    RUN_PREFETCH_BYTES = 8192
    SHORT_RUN_VECTORS = 16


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


cdef inline Vec[Work] reduce_run(
    const Span* span, const Sweep* job, int op, int kind, const char* src, i64 count, i64 used,
    Work flip,
) noexcept nogil:
    """Reduce `count` items, `used` at a time, into that many lanes."""
    cdef Vec[Work] total, v, a, b, c, d
    cdef i64 lanes = v.lanes(), _round, rounds, line
    cdef i64 pitch = (
        used * (span.src_step * size_of(job.src_kind) if kind == ANY else size_of(kind))
    )
    cdef Vec[Work] identity = v.all((<const Work*>job.identity.bytes)[0]) ^ v.all(flip)
    total = identity
    while count >= 4 * lanes:
        rounds = min(count // (4 * lanes), <i64>BLOCK_VECTORS // 4)
        a = b = c = d = identity
        for _round in range(rounds):
            for line in range(0 if kind == ANY else (4 * lanes * size_of(kind) + 63) // 64):
                prefetch_near(src + RUN_PREFETCH_BYTES + 64 * line)
            a = combine(op, a, read_run(span, job, kind, src, lanes, flip), flip)
            b = combine(op, b, read_run(span, job, kind, src + pitch, lanes, flip), flip)
            c = combine(op, c, read_run(span, job, kind, src + 2 * pitch, lanes, flip), flip)
            d = combine(op, d, read_run(span, job, kind, src + 3 * pitch, lanes, flip), flip)
            src += 4 * pitch
        v = combine(op, combine(op, a, b, flip), combine(op, c, d, flip), flip)
        total = combine(op, total, v, flip)
        count -= rounds * 4 * used
    while count >= lanes:
        prefetch_near(src + RUN_PREFETCH_BYTES)
        total = combine(op, total, read_run(span, job, kind, src, lanes, flip), flip)
        src, count = src + pitch, count - used
    # What is left is whole cells that fill less than a vector, and so no more than `used`.
    if count:
        prefetch_near(src + RUN_PREFETCH_BYTES)
        v = read_run(span, job, kind, src, count, flip)
        total = combine(op, total, v.all(<Work>count).if_above(v.ramp(), v, identity), flip)
    return total


cdef inline Vec[Work] fold_lanes(int op, Vec[Work] total, int kept, Work flip) noexcept nogil:
    """Join the lanes whose numbers are a multiple of `kept` apart."""
    cdef int way
    for way in range(6):
        if kept * <i64>sizeof(Work) <= (32 >> way) < VECTOR_BYTES:
            total = combine(op, total, total.swapped(32 >> way), flip)
    return total ^ total.all(flip)


cdef inline Vec[Work] fold_pair(
    int op, Vec[Work] a, Vec[Work] b, int apart, Work flip
) noexcept nogil:
    """Join lanes 1 or 2 apart. Those of `a` take the first places of the two, and `b` the rest."""
    cdef uint64_t firsts = 0x5555555555555555 if apart == 1 else 0x3333333333333333
    return combine(op, a.where(firsts, b), b.where(firsts, a).swapped(apart * sizeof(Work)), flip)


cdef inline Vec[Work] with_leading(
    int op, int kind, Vec[Work] total, const char* src, i64 count, Work flip
) noexcept nogil:
    """Join the first `count` items at `src`, if any, to `total`."""
    cdef Vec[Work] v
    prefetch_near(src + RUN_PREFETCH_BYTES)
    v = combine(op, total, v.load_as(src, kind) ^ v.all(flip), flip)
    return v if count >= v.lanes() else v.where((<uint64_t>1 << max(count, 0)) - 1, total)


cdef inline Vec[Work] reduce_four_runs(
    int op, int kind, Vec[Work] identity, const char* src, const i64* starts, const i64* counts,
    Work flip,
) noexcept nogil:
    """Reduce short runs side by side, into the first four lanes. They share the folding."""
    cdef Vec[Work] a = identity, b = identity, c = identity, d = identity
    cdef i64 done = 0, lanes = a.lanes()
    cdef i64 shortest = min(counts[0], counts[1], counts[2], counts[3])
    cdef i64 longest = max(counts[0], counts[1], counts[2], counts[3])
    while done + lanes <= shortest:
        a = with_leading(op, kind, a, src + starts[0], lanes, flip)
        b = with_leading(op, kind, b, src + starts[1], lanes, flip)
        c = with_leading(op, kind, c, src + starts[2], lanes, flip)
        d = with_leading(op, kind, d, src + starts[3], lanes, flip)
        src, done = src + lanes * size_of(kind), done + lanes
    while done < longest:
        a = with_leading(op, kind, a, src + starts[0], counts[0] - done, flip)
        b = with_leading(op, kind, b, src + starts[1], counts[1] - done, flip)
        c = with_leading(op, kind, c, src + starts[2], counts[2] - done, flip)
        d = with_leading(op, kind, d, src + starts[3], counts[3] - done, flip)
        src, done = src + lanes * size_of(kind), done + lanes
    a, c = fold_pair(op, a, b, 1, flip), fold_pair(op, c, d, 1, flip)
    return fold_lanes(op, fold_pair(op, a, c, 2, flip), 4, flip)


cdef void fold_cells(int op, Vec[Work] v, i64 channels, Work* dst, Work flip) noexcept nogil:
    """Write one cell from the whole cells in a vector."""
    cdef Memory cells[2]
    cdef i64 cell
    v.store(&cells[0])
    v.store(&cells[1])
    for cell in range(1, v.lanes() // channels):
        v = combine(op, v, v.load(<const Work*>cells + cell * channels), flip)
    (v ^ v.all(flip)).store_first(<char*>dst, channels)


cdef inline void reduce_runs(
    const Span* shared_span, const Runs* shared_job, int op, int kind, Work flip
) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef Runs job = shared_job[0]
    cdef Vec[Work] v, identity
    cdef i64 block, row, run, i, used = v.lanes() - v.lanes() % job.channels
    cdef i64[4] starts, counts
    cdef Work* dst
    cdef const char* src
    identity = v.all((<const Work*>job.sweep.identity.bytes)[0]) ^ v.all(flip)
    # Four runs at a time lie in one row, or if that has only one, in four.
    cdef bint by_four = kind != ANY and job.channels == 1 and 4 <= v.lanes() and (
        job.longest <= SHORT_RUN_VECTORS * v.lanes()
    )
    cdef bint by_rows = by_four and span.width == 1 and span.dst_row == sizeof(Work)
    # Runs that start by here have their loads within the array.
    cdef const char* last = span.end - (job.longest + v.lanes()) * size_of(job.sweep.src_kind)
    for block in range(span.blocks):
        dst = <Work*>(span.dst + block * span.dst_block)
        src, row = span.src + block * span.src_block, 0
        for i in range(4):
            starts[i], counts[i] = job.starts[0] + i * span.src_row, job.counts[0]
        while by_rows and row + 4 <= span.rows and src + starts[3] <= last:
            v = reduce_four_runs(op, kind, identity, src, starts, counts, flip)
            v.store_first(<char*>(dst + row), 4)
            src, row = src + 4 * span.src_row, row + 4
        for row in range(row, span.rows):
            dst, run = <Work*>(span.dst + block * span.dst_block + row * span.dst_row), 0
            while by_four and run + 4 <= span.width and src + job.starts[run + 3] <= last:
                v = reduce_four_runs(
                    op, kind, identity, src, job.starts + run, job.counts + run, flip
                )
                v.store_first(<char*>(dst + run), 4)
                run += 4
            for run in range(run, span.width):
                v = reduce_run(
                    &span, &job.sweep, op, kind, src + job.starts[run], job.counts[run], used, flip
                )
                if job.channels > 1:
                    fold_cells(op, v, job.channels, dst + run * job.channels, flip)
                else:
                    dst[run] = fold_lanes(op, v, 1, flip).lane(0)
            src += span.src_row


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
    elif Work is float and kind == BF16:
        reduce_runs(span, job, how.op, BF16, flip)
    elif Work is double and kind == F32:
        reduce_runs(span, job, SUM, F32, <Work>0)
    elif Work is double and kind == F16:
        reduce_runs(span, job, SUM, F16, <Work>0)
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
