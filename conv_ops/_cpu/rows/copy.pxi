# Strided copies of plain bits. The destination's lanes are contiguous.
# For `copy`, `aux` is how far on to prefetch the destination, or 0.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from conv_ops._cpu.items cimport i64
from conv_ops._cpu.jobs cimport Span
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Bits, Vec, copy_short, prefetch, transpose_square


cdef inline void copy_long(char* dst, const char* src, i64 size, i64 ahead) noexcept nogil:
    """Copy a vector or more, with every store but the first and last aligned."""
    cdef Vec[uint8_t] v
    cdef i64 done = VECTOR_BYTES - <i64>(<size_t>dst % VECTOR_BYTES), last = size - VECTOR_BYTES
    v.load(src).store(dst)
    while done < last:
        if ahead:
            prefetch(dst + ahead + done)
        v.load(src + done).store(dst + done)
        done += VECTOR_BYTES
    v.load(src + last).store(dst + last)


cdef inline void copy_runs(const Span* shared_span, i64 size, i64 least) noexcept nogil:
    """Copy rows of `size` contiguous bytes, which is from `least` to twice that, or long."""
    cdef Span span = shared_span[0]
    cdef Vec[uint8_t] v
    cdef i64 block, _row
    cdef char* dst
    cdef const char* src
    for block in range(span.blocks):
        dst, src = span.dst + block * span.dst_block, span.src + block * span.src_block
        for _row in range(span.rows):
            if span.aux:
                prefetch(dst + span.aux)
                if least >= 64:
                    prefetch(dst + span.aux + size - 1)
            if least > VECTOR_BYTES:
                copy_long(dst, src, size, span.aux)
            elif least == VECTOR_BYTES:
                v.load(src).store(dst)
                v.load(src + size - least).store(dst + size - least)
            else:
                copy_short(dst, src, size, least)
            dst, src = dst + span.dst_row, src + span.src_row


cdef inline void copy_spaced(const Span* shared_span, i64 step, Bits like) noexcept nogil:
    """Copy rows whose source items are `step` apart. A step of 0 here means any."""
    cdef Span span = shared_span[0]
    cdef Vec[Bits] v
    cdef i64 block, row, lane, lanes = v.lanes(), last = max(span.width - lanes, 0)
    cdef Bits* dst
    cdef const Bits* src
    for block in range(span.blocks):
        for row in range(span.rows):
            dst = <Bits*>(span.dst + block * span.dst_block + row * span.dst_row)
            src = <const Bits*>(span.src + block * span.src_block + row * span.src_row)
            lane = 0
            if step:
                while lane < last:
                    if span.aux:
                        prefetch(<char*>(dst + lane) + span.aux)
                    v.load_every(<const char*>(src + lane * step), step).store(dst + lane)
                    lane += lanes
                if <const Bits*>span.end - src >= (last + lanes) * step:
                    if span.aux:
                        prefetch(<char*>(dst + last) + span.aux)
                    v = v.load_every(<const char*>(src + last * step), step)
                    if span.width >= lanes:
                        v.store(dst + last)
                    else:
                        v.store_first(<char*>dst, span.width)
                    continue
            while lane < span.width:
                dst[lane] = src[lane * span.src_step]
                lane += 1


cdef void copy_spaced_as(const Span* span, Bits like) noexcept nogil:
    if span.src_step == 2:
        copy_spaced(span, 2, like)
    elif span.src_step == 3:
        copy_spaced(span, 3, like)
    elif span.src_step == 4:
        copy_spaced(span, 4, like)
    else:
        copy_spaced(span, 0, like)


cdef void copy(const Span* span, void* argument) noexcept nogil:
    cdef i64 unit = (<const i64*>argument)[0], size = span.width * unit
    if span.src_step != 1:
        if unit == 4:
            copy_spaced_as(span, <int32_t>0)
        elif unit == 8:
            copy_spaced_as(span, <int64_t>0)
        elif unit == 2:
            copy_spaced_as(span, <int16_t>0)
        else:
            copy_spaced_as(span, <uint8_t>0)
    elif size > 2 * VECTOR_BYTES:
        copy_runs(span, size, 2 * VECTOR_BYTES)
    elif VECTOR_BYTES >= 64 and size > 64:
        copy_runs(span, size, 64)
    elif VECTOR_BYTES >= 32 and size > 32:
        copy_runs(span, size, 32)
    elif size > 16:
        copy_runs(span, size, 16)
    elif size > 8:
        copy_runs(span, size, 8)
    elif size > 4:
        copy_runs(span, size, 4)
    elif size > 1:
        copy_runs(span, size, 2)
    else:
        copy_runs(span, 1, 1)


cdef inline void copy_listed_as(
    const Span* shared_span, const i64* offsets, i64 count, Bits like
) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef i64 block, _row, item
    cdef i64[4] few_offsets
    cdef Bits* dst
    cdef const char* src
    if count == 4:
        for item in range(4):
            few_offsets[item] = offsets[item]
        offsets = few_offsets
    for block in range(span.blocks):
        dst = <Bits*>(span.dst + block * span.dst_block)
        src = span.src + block * span.src_block
        for _row in range(span.rows):
            for item in range(0, count - 3, 4):
                dst[item] = (<const Bits*>(src + offsets[item]))[0]
                dst[item + 1] = (<const Bits*>(src + offsets[item + 1]))[0]
                dst[item + 2] = (<const Bits*>(src + offsets[item + 2]))[0]
                dst[item + 3] = (<const Bits*>(src + offsets[item + 3]))[0]
            for item in range(count - count % 4, count):
                dst[item] = (<const Bits*>(src + offsets[item]))[0]
            dst = <Bits*>(<char*>dst + span.dst_row)
            src += span.src_row


cdef void copy_listed_by_count(const Span* span, const i64* offsets, Bits like) noexcept nogil:
    if span.width == 4:
        copy_listed_as(span, offsets, 4, like)
    else:
        copy_listed_as(span, offsets, span.width, like)


cdef void copy_listed(const Span* span, void* argument) noexcept nogil:
    """Copy items one by one. After their size, the job lists each lane's offset in the source."""
    cdef const i64* job = <const i64*>argument
    if job[0] == 4:
        copy_listed_by_count(span, job + 1, <int32_t>0)
    elif job[0] == 8:
        copy_listed_by_count(span, job + 1, <int64_t>0)
    elif job[0] == 2:
        copy_listed_by_count(span, job + 1, <int16_t>0)
    else:
        copy_listed_by_count(span, job + 1, <uint8_t>0)


cdef inline void transpose_squares(const Span* shared_span, i64 side, Bits like) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef i64 block, row, lane, pitch = span.src_step * sizeof(Bits)
    cdef char* dst
    cdef const char* src
    for block in range(span.blocks):
        row = 0
        while row < span.rows:
            # The last square on each side overlaps the one before.
            row = min(row, span.rows - side)
            dst = span.dst + block * span.dst_block + row * span.dst_row
            src = span.src + block * span.src_block + row * sizeof(Bits)
            lane = 0
            while lane < span.width:
                lane = min(lane, span.width - side)
                transpose_square(
                    <Bits*>dst + lane, span.dst_row, <const Bits*>(src + lane * pitch), pitch, side
                )
                lane += side
            row += side


cdef void transpose_as(const Span* span, Bits like) noexcept nogil:
    cdef i64 lanes = VECTOR_BYTES // sizeof(Bits)
    if sizeof(Bits) >= 4 and min(span.rows, span.width) >= lanes:
        transpose_squares(span, lanes, like)
    else:
        transpose_squares(span, 16 // sizeof(Bits), like)


cdef void transpose(const Span* span, void* argument) noexcept nogil:
    """Copy where the source is contiguous along `rows`. Rows and width are 16 bytes or more."""
    cdef i64 unit = (<const i64*>argument)[0]
    if unit == 4:
        transpose_as(span, <int32_t>0)
    elif unit == 8:
        transpose_as(span, <int64_t>0)
    elif unit == 2:
        transpose_as(span, <int16_t>0)
    else:
        transpose_as(span, <uint8_t>0)


cdef inline void interleave_ways(const Span* shared_span, int ways, Bits like) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef Vec[Bits] a, b, c, d
    cdef i64 block, row, lane, part, left, lanes = a.lanes(), pitch = span.src_step * sizeof(Bits)
    cdef Bits* dst
    cdef const char* src
    for block in range(span.blocks):
        for row in range(span.rows):
            dst = <Bits*>(span.dst + block * span.dst_block + row * span.dst_row)
            src = span.src + block * span.src_block + row * span.src_row
            left = span.width * ways
            while left > 0 and span.end - src >= (ways - 1) * pitch + VECTOR_BYTES:
                a, b = a.load(src), a.load(src + pitch)
                c = a.load(src + 2 * pitch) if ways > 2 else a
                d = a.load(src + 3 * pitch) if ways > 3 else c
                for part in range(ways):
                    if left > 0:
                        a.interleaved(ways, part, a, b, c, d).store_first(
                            <char*>dst, min(left, lanes)
                        )
                    dst, left = dst + lanes, left - lanes
                src += VECTOR_BYTES
            for lane in range(left):
                dst[lane] = (<const Bits*>(src + lane % ways * pitch))[lane // ways]


cdef void interleave_as(const Span* span, Bits like) noexcept nogil:
    if span.dst_step == 2:
        interleave_ways(span, 2, like)
    elif span.dst_step == 3:
        interleave_ways(span, 3, like)
    else:
        interleave_ways(span, 4, like)


cdef void interleave(const Span* span, void* argument) noexcept nogil:
    """Deal out 2 to 4 (`dst_step`) contiguous runs, `src_step` items apart, into one."""
    cdef i64 unit = (<const i64*>argument)[0]
    if unit == 4:
        interleave_as(span, <int32_t>0)
    elif unit == 8:
        interleave_as(span, <int64_t>0)
    elif unit == 2:
        interleave_as(span, <int16_t>0)
    else:
        interleave_as(span, <uint8_t>0)
