# The sweep: combine shifted rows, lane by lane. Pools, col2im and conversions are made of it.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from conv_ops._cpu.items cimport F32, F64, I16, I32, U8, i64, size_of
from conv_ops._cpu.jobs cimport KEEP, Span, Sweep
from conv_ops._cpu.rows.simd cimport MASKED_STORES, VECTOR_BYTES, Vec, Work

cdef enum:
    # Results that need finishing wait in a buffer of this many vectors.
    WAITING_VECTORS = 64

cdef struct Sweeping:
    const Span* span
    const Sweep* job
    # A vector whose source lies in [first, last] loads nothing outside the array.
    const char* first
    const char* last


cdef inline void take_part(
    Lines* part, const Lines* lines, i64 line, i64 height, i64 turn, i64 width
) noexcept nogil:
    # Field by field: a copy of the whole would wait for every earlier store to reach the cache.
    cdef const Move* down = &lines.outer
    cdef const Move* across = &lines.inner
    part.dst = lines.dst + line * down.dst + turn * across.dst
    part.src = lines.src + line * down.src + turn * across.src
    part.aux = lines.aux + line * down.aux + turn * across.aux
    part.lane = lines.lane + line * down.lane + turn * across.lane
    part.count, part.dst_ahead, part.divides = lines.count, lines.dst_ahead, lines.divides
    part.outer = Move(min(height, down.turns - line), down.dst, down.src, down.aux, down.lane)
    part.inner = Move(
        min(width, across.turns - turn), across.dst, across.src, across.aux, across.lane
    )


cdef void reduce_in_bounds(const Sweeping* sweeping, const Lines* lines, Work flip) noexcept nogil:
    """Halve lines that come near the array's ends, until only a few vectors need care."""
    cdef i64 height = lines.outer.turns, width = lines.inner.turns
    cdef i64 down = (height - 1) * lines.outer.src, across = (width - 1) * lines.inner.src
    cdef Lines part
    if (
        sweeping.job.taps and lines.src + min(down, 0) + min(across, 0) >= sweeping.first
        and lines.src + max(down, 0) + max(across, 0) <= sweeping.last
    ):
        reduce_quickly(sweeping.span, sweeping.job, lines, flip)
    elif height * width <= 4 or not sweeping.job.taps:
        reduce_carefully(sweeping.span, sweeping.job, lines, flip)
    else:
        down, across = height // 2, 0 if height > 1 else width // 2
        take_part(&part, lines, 0, down or height, 0, across or width)
        reduce_in_bounds(sweeping, &part, flip)
        take_part(&part, lines, down, height, across, width)
        reduce_in_bounds(sweeping, &part, flip)


cdef inline bint only_finishes(const Sweep* job, const Lines* lines, Work like) noexcept nogil:
    """Whether the source is long lines of whole vectors that are already the sums."""
    cdef Vec[Work] v
    return (
        job.taps == 1 and job.src_kind == v.kind() and job.transform == KEEP and not job.zero_nans
        and job.weights == NULL and job.masks == NULL and not job.carry
        and lines.count == v.lanes() and lines.inner.src == VECTOR_BYTES and lines.inner.turns >= 8
    )


cdef void sweep_lines(const Sweeping* sweeping, Lines* lines, Work flip) noexcept nogil:
    cdef const Sweep* job = sweeping.job
    cdef Vec[Work] v
    cdef i64 step = sweeping.span.dst_step, line = 0, turn
    cdef bint direct = job.dst_kind == v.kind() and step == 1 and job.root == NULL
    lines.divides = direct and job.divisors != NULL and not lines.inner.aux
    if direct and (job.divisors == NULL or lines.divides):
        reduce_in_bounds(sweeping, lines, flip)
        return
    cdef Lines part, sums
    if sweeping.span.src_step == 1 and only_finishes(job, lines, <Work>0):
        for line in range(lines.outer.turns):
            take_part(&part, lines, line, 1, 0, lines.inner.turns)
            finish_lines(job, &part, part.src + job.offsets[0], step, <Work>0)
        return
    cdef char[(WAITING_VECTORS + 1) * 64] memory
    cdef i64 width = min(lines.inner.turns, <i64>WAITING_VECTORS), height = WAITING_VECTORS // width
    while line < lines.outer.turns:
        turn = 0
        while turn < lines.inner.turns:
            take_part(&part, lines, line, height, turn, width)
            take_part(&sums, lines, line, height, turn, width)
            sums.dst, sums.dst_ahead = &memory[64 - <size_t>&memory[0] % 64], 0
            sums.inner.dst, sums.outer.dst = VECTOR_BYTES, VECTOR_BYTES * part.inner.turns
            # Whole vectors are quicker to store and load, unless each lane must be gathered.
            sums.count = v.lanes() if sweeping.span.src_step <= 4 else part.count
            reduce_in_bounds(sweeping, &sums, flip)
            finish_lines(job, &part, sums.dst, step, <Work>0)
            turn += width
        line += height


cdef void sweep_as(const Span* span, const Sweep* job, Work flip) noexcept nogil:
    cdef Vec[Work] v
    cdef i64 lanes = v.lanes(), vectors = span.width // lanes, rest = span.width % lanes
    cdef i64 src_step = span.src_step * size_of(job.src_kind)
    cdef i64 dst_step = span.dst_step * size_of(job.dst_kind)
    cdef i64 tap, turn, lane, lowest = job.offsets[0] if job.taps else 0, highest = lowest
    for tap in range(1, job.taps):
        lowest, highest = min(lowest, job.offsets[tap]), max(highest, job.offsets[tap])
    cdef Sweeping sweeping = Sweeping(
        span, job, span.begin - lowest, span.end - highest - lanes * src_step
    )
    cdef Move blocks = Move(span.blocks, span.dst_block, span.src_block, span.aux_block, 0)
    cdef Move rows = Move(span.rows, span.dst_row, span.src_row, span.aux_row, 0)
    cdef Move along = Move(vectors, lanes * dst_step, lanes * src_step, 0, VECTOR_BYTES)
    cdef Lines lines = Lines(
        span.dst, span.src, span.aux, 0, lanes, job.dst_ahead, rows, along, False
    )
    # The longer of rows and vectors makes the inner loop.
    if vectors >= 4 or vectors > span.rows:
        for turn in range(span.blocks):
            sweep_lines(&sweeping, &lines, flip)
            lines.dst += blocks.dst
            lines.src += blocks.src
            lines.aux += blocks.aux
        turn = vectors
    else:
        turn = 0
    lines.aux, lines.outer, lines.inner = span.aux, blocks, rows
    for turn in range(turn, vectors + (rest > 0)):
        lane, lines.count = turn * lanes, lanes if turn < vectors else rest
        if not MASKED_STORES and turn == vectors > 0 and not job.carry:
            lane, lines.count = span.width - lanes, lanes
        lines.dst = span.dst + lane * dst_step
        lines.src = span.src + lane * src_step
        lines.lane = lane * sizeof(Work)
        sweep_lines(&sweeping, &lines, flip)


cdef void sweep(const Span* span, void* argument) noexcept nogil:
    cdef const Sweep* job = <const Sweep*>argument
    cdef const void* flip = &job.flip
    if job.work == F32:
        sweep_as(span, job, (<const float*>flip)[0])
    elif job.work == F64:
        sweep_as(span, job, (<const double*>flip)[0])
    elif job.work == U8:
        sweep_as(span, job, (<const uint8_t*>flip)[0])
    elif job.work == I16:
        sweep_as(span, job, (<const int16_t*>flip)[0])
    elif job.work == I32:
        sweep_as(span, job, (<const int32_t*>flip)[0])
    else:
        sweep_as(span, job, (<const int64_t*>flip)[0])
