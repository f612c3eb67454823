# A running reduction down rows, written out every few of them.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from conv_ops._cpu.items cimport F32, F64, I16, I32, U8, clamp, i64, size_of
from conv_ops._cpu.jobs cimport KEEP, MAX, SUM, Scan, Span, Sweep
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Real, Vec, Work, prefetch

cdef enum:
    RUNNING_BYTES = 8 * 1024
    # How many rows ahead to prefetch. The hardware cannot guess where the next row starts.
    ROWS_AHEAD = 2


cdef inline void scan_row(
    const Span* span, const Sweep* job, Style style, char* running, char* dst, const char* src,
    i64 width, bint reads, bint writes, bint merges, Work flip,
) noexcept nogil:
    cdef Vec[Work] v
    cdef int op = job.op if style.op == ANY else style.op
    cdef i64 ahead = ROWS_AHEAD * span.src_row, count
    cdef i64 pitch = v.lanes() * (
        size_of(job.src_kind) * span.src_step if style.step == ANY else size_of(style.kind)
    )
    while width > 0:
        count, v = min(width, v.lanes()), v.load(running)
        if reads:
            prefetch(src + ahead)
            v = combine(op, read_tap(span, job, style, src, 0, 0, count, flip), v, flip)
            v.store(running)
        if writes:
            write_sum(style, op, v, dst, -merges, count, flip)
        running += VECTOR_BYTES
        dst += VECTOR_BYTES
        src += pitch
        width -= v.lanes()


cdef void scan_row_carefully(
    const Span* span, const Sweep* job, char* running, char* dst, const char* src, i64 width,
    bint reads, bint writes, bint merges, Work flip,
) noexcept nogil:
    cdef Style style = Style(ANY, ANY, ANY, ANY, ANY)
    scan_row(span, job, style, running, dst, src, width, reads, writes, merges, flip)


cdef inline void scan_columns(
    const Span* span, const Scan* job, int op, int kind, char* dst, const char* src, i64 width,
    Work flip,
) noexcept nogil:
    cdef char[RUNNING_BYTES + 64] memory
    cdef char* running = &memory[64 - <size_t>&memory[0] % 64]
    cdef const Sweep* how = &job.sweep
    cdef Style style = Style(op, kind, 1, ANY, PLAIN)
    cdef Vec[Work] v = v.all((<const Work*>&how.identity)[0]) ^ v.all(flip)
    cdef i64 row, taken = 0, wanted, reach = (width + v.lanes()) * size_of(how.src_kind)
    cdef bint reads, writes
    for row in range((width + v.lanes() - 1) // v.lanes()):
        v.store(running + row * VECTOR_BYTES)
    for row in range(span.rows):
        wanted, writes = clamp(job.first + row * job.every, 0, job.available), False
        while not writes:
            reads, writes = taken < wanted, taken + 1 >= wanted
            if kind == ANY or not reads or span.end - src < reach:
                scan_row_carefully(
                    span, how, running, dst, src, width, reads, writes, job.merges, flip
                )
            elif not writes:
                scan_row(span, how, style, running, dst, src, width, True, False, False, flip)
            elif job.merges:
                scan_row(span, how, style, running, dst, src, width, True, True, True, flip)
            else:
                scan_row(span, how, style, running, dst, src, width, True, True, False, flip)
            src += span.src_row * reads
            taken += reads
        dst += span.dst_row


cdef void scan_as(const Span* span, const Scan* job, Work flip) noexcept nogil:
    cdef const Sweep* how = &job.sweep
    cdef Vec[Work] v
    cdef bint plain = span.src_step == 1 and how.transform == KEEP and not how.zero_nans
    cdef int kind = how.src_kind if plain and (how.op == MAX or how.op == SUM) else ANY
    cdef i64 block, lane, width
    cdef char* dst
    cdef const char* src
    for block in range(span.blocks):
        lane = 0
        while lane < span.width:
            width = min(span.width - lane, RUNNING_BYTES // <i64>sizeof(Work))
            dst = span.dst + block * span.dst_block + lane * sizeof(Work)
            src = span.src + block * span.src_block + lane * span.src_step * size_of(how.src_kind)
            if kind == v.kind() and how.op == MAX:
                scan_columns(span, job, MAX, v.kind(), dst, src, width, flip)
            elif Work in Real and kind == v.kind():
                scan_columns(span, job, SUM, v.kind(), dst, src, width, flip)
            elif Work is float and kind == U8:
                scan_columns(span, job, SUM, U8, dst, src, width, flip)
            elif Work is double and kind == F32 and how.op == SUM:
                scan_columns(span, job, SUM, F32, dst, src, width, flip)
            else:
                scan_columns(span, job, ANY, ANY, dst, src, width, flip)
            lane += width


cdef void scan(const Span* span, void* argument) noexcept nogil:
    cdef const Scan* job = <const Scan*>argument
    cdef const void* flip = &job.sweep.flip
    if job.sweep.work == F32:
        scan_as(span, job, (<const float*>flip)[0])
    elif job.sweep.work == F64:
        scan_as(span, job, (<const double*>flip)[0])
    elif job.sweep.work == U8:
        scan_as(span, job, (<const uint8_t*>flip)[0])
    elif job.sweep.work == I16:
        scan_as(span, job, (<const int16_t*>flip)[0])
    elif job.sweep.work == I32:
        scan_as(span, job, (<const int32_t*>flip)[0])
    else:
        scan_as(span, job, (<const int64_t*>flip)[0])
