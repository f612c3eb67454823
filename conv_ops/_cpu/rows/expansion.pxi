# One axis of the average's gradient: each cell sums the windows that have a tap on it.

from conv_ops._cpu.gradient_jobs cimport Expansion, Piece, Senders
from conv_ops._cpu.items cimport F32, i64
from conv_ops._cpu.jobs cimport Span
from conv_ops._cpu.rows.simd cimport MASKED_STORES, VECTOR_BYTES, Real, Vec

cdef enum:
    MOST_UNINTERRUPTED_TAPS = 256


cdef inline void expand_piece(
    const Span* span, const Piece* piece, i64 taps, const Expansion* job, Real zero
) noexcept nogil:
    cdef Vec[Real] v, total
    cdef Vec[Real] order = v.load(piece.order), counts = v.load(piece.counts)
    cdef Move outer = Move(span.blocks, span.dst_block, span.src_block, 0, 0)
    cdef Move inner = Move(piece.repeats, piece.dst_step, piece.src_step, 0, 0)
    cdef i64 line, _turn, tap, lanes = piece.lanes, tap_stride = job.tap_stride
    cdef char* dst
    cdef const char* src
    if inner.turns < 4:
        inner, outer = outer, inner
    for line in range(outer.turns):
        dst = span.dst + piece.dst + line * outer.dst
        src = span.src + piece.src + line * outer.src
        for _turn in range(inner.turns):
            if taps > MOST_UNINTERRUPTED_TAPS and job.is_interrupted():
                return
            total = v.all(zero)
            for tap in range(taps):
                v = v.load(src + tap * tap_stride).permuted(order)
                total = total + counts.if_above(v.all(<Real>tap), v, v.all(zero))
            total.store_first(dst, lanes)
            dst += inner.dst
            src += inner.src


cdef inline Vec[Real] sum_taps_at(
    const char* src, i64 taps, i64 tap_stride, Real zero
) noexcept nogil:
    cdef Vec[Real] total = total.all(zero)
    cdef i64 tap
    for tap in range(taps):
        total = total + total.load(src + tap * tap_stride)
    return total


cdef inline void sum_rows(
    char* dst, const char* src, i64 width, i64 taps, i64 tap_stride, Real zero
) noexcept nogil:
    cdef Vec[Real] a, b
    cdef i64 at = 0, size = width * sizeof(Real)
    while at + 2 * VECTOR_BYTES <= size:
        a = sum_taps_at(src + at, taps, tap_stride, zero)
        b = sum_taps_at(src + at + VECTOR_BYTES, taps, tap_stride, zero)
        a.store(dst + at)
        b.store(dst + at + VECTOR_BYTES)
        at += 2 * VECTOR_BYTES
    if at + VECTOR_BYTES <= size:
        sum_taps_at(src + at, taps, tap_stride, zero).store(dst + at)
        at += VECTOR_BYTES
    if at < size:
        at = at if MASKED_STORES else max(size - VECTOR_BYTES, 0)
        a = sum_taps_at(src + at, taps, tap_stride, zero)
        a.store_first(dst + at, (size - at) // sizeof(Real))


cdef void expand_pieces(const Span* span, const Expansion* job, Real zero) noexcept nogil:
    cdef const Piece* piece
    cdef i64 number
    for number in range(job.piece_count):
        piece = &job.pieces[number]
        if piece.taps == 1:
            expand_piece(span, piece, 1, job, zero)
        elif piece.taps == 2:
            expand_piece(span, piece, 2, job, zero)
        elif piece.taps == 3:
            expand_piece(span, piece, 3, job, zero)
        else:
            expand_piece(span, piece, piece.taps, job, zero)


cdef void expand_rows(const Span* shared_span, const Expansion* job, Real zero) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef i64 block, row, tap_stride = job.tap_stride
    cdef Senders senders
    cdef char* dst
    cdef const char* src
    for block in range(span.blocks):
        dst = span.dst + block * span.dst_block
        for row in range(span.rows):
            senders = job.senders[row]
            src = span.src + block * span.src_block + senders.first * span.src_row
            if senders.count == 1:
                sum_rows(dst, src, span.width, 1, tap_stride, zero)
            elif senders.count == 2:
                sum_rows(dst, src, span.width, 2, tap_stride, zero)
            elif senders.count == 3:
                sum_rows(dst, src, span.width, 3, tap_stride, zero)
            elif senders.count > MOST_UNINTERRUPTED_TAPS and job.is_interrupted():
                return
            else:
                sum_rows(dst, src, span.width, senders.count, tap_stride, zero)
            dst += span.dst_row


cdef void expand(const Span* span, void* argument) noexcept nogil:
    cdef const Expansion* job = <const Expansion*>argument
    if job.piece_count and job.work == F32:
        expand_pieces(span, job, <float>0)
    elif job.piece_count:
        expand_pieces(span, job, <double>0)
    elif job.work == F32:
        expand_rows(span, job, <float>0)
    else:
        expand_rows(span, job, <double>0)
