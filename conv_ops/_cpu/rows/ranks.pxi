# Medians and modes of small windows, one window per lane.
#
# The commonest sizes first run a network in registers, heedless of marks and NaNs. A general way
# then does whichever vectors that got wrong or left out.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from conv_ops._cpu.items cimport i64, is_real, size_of
from conv_ops._cpu.jobs cimport Span
from conv_ops._cpu.order_jobs cimport LARGEST_NETWORK, Coding, Key, Rank, highest_key
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Vec, rarely

cdef enum:
    # A square network goes down this many rows at a time, which the prefetcher can follow.
    ROLLED_ROWS = 8


cdef void read_taps(
    const Span* span, const Rank* job, const char* src, Vec[Key]* into, Key like
) noexcept nogil:
    cdef Vec[Key] v
    cdef const char* item
    cdef i64 tap, step = span.src_step, count = min(span.width, v.lanes())
    for tap in range(job.taps):
        item = src + job.offsets[tap]
        if step == 1 and span.end - item >= VECTOR_BYTES:
            into[tap] = v.load(item)
        else:
            into[tap] = v.gather(item, v.kind(), step, count, span.begin, span.end)


cdef inline void write_items(
    const Span* span, char* row, i64 lane, Vec[Key] v, Key like
) noexcept nogil:
    cdef Key* dst = <Key*>row + lane * span.dst_step
    if span.width >= v.lanes() and span.dst_step == 1:
        v.store(dst)
    else:
        v.scatter(<char*>dst, v.kind(), span.dst_step, min(span.width, v.lanes()))


cdef Vec[Key] middle_with_gaps(
    Vec[Key]* keys, Vec[Key]* weights, i64 taps, Key first_filler
) noexcept nogil:
    """Fill a network's unused inputs with the extreme keys in turn, which keeps the middle.

    Of two middle keys, the lowest first filler gives the lower, and the highest the higher.
    """
    cdef Vec[Key] filled[LARGEST_NETWORK]
    cdef Vec[Key] v, filler = v.all(first_filler), zero = v.all(0), ones = v.all(<Key>-1)
    cdef i64 tap, size = 3 if taps <= 3 else 9 if taps <= 9 else LARGEST_NETWORK
    for tap in range(size):
        if tap >= taps:
            filled[tap], filler = filler, filler ^ ones
        elif weights == NULL:
            filled[tap] = keys[tap]
        else:
            filled[tap] = weights[tap].if_equal(zero, filler, keys[tap])
            filler = filler ^ (weights[tap] + ones)
    if size == 3:
        return middle_of_odd(filled, 3, first_filler)
    if size == 9:
        return middle_of_odd(filled, 9, first_filler)
    return middle_of_odd(filled, LARGEST_NETWORK, first_filler)


cdef Vec[Key] rank_anything(
    const Span* span, const Rank* job, const char* src, Key like
) noexcept nogil:
    """Return the items of one vector of windows, with any number of taps, marks and NaNs."""
    cdef Vec[Key]* keys = <Vec[Key]*>job.room
    cdef Vec[Key]* weights = NULL
    cdef Vec[Key] v, low, high, top = v.all(highest_key(like)), zero = v.all(0), one = v.all(1)
    cdef Vec[Key] count = v.all(<Key>job.taps), nans = zero
    cdef i64 tap, taps = job.taps
    read_taps(span, job, src, keys, like)
    cdef bint has_nan = not job.reads_keys and encode_items(
        job.coding, <Key*>keys, taps * v.lanes(), like
    )
    if job.marks or has_nan:
        weights, count = keys + taps + 4, zero
        if job.marks:
            read_taps(span, job, src + job.marks, weights, like)
        for tap in range(taps):
            v = weights[tap].if_equal(zero, one, zero) if job.marks else one
            if has_nan and job.omit_nan:
                v = keys[tap].if_equal(top, zero, v)
            elif has_nan:
                nans = nans + keys[tap].if_equal(top, v, zero)
            keys[tap], weights[tap], count = v.if_equal(zero, top, keys[tap]), v, count + v
    cdef bint paired = not job.is_mode and (weights != NULL or taps % 2 == 0)
    if job.is_mode and weights == NULL:
        low = high = commonest(keys, <Vec[Key]*>NULL, taps, like)
    elif job.is_mode:
        low = high = commonest(keys, weights, taps, like)
    elif taps <= LARGEST_NETWORK:
        low = middle_with_gaps(keys, weights, taps, <Key>~highest_key(like))
        high = middle_with_gaps(keys, weights, taps, highest_key(like)) if paired else low
    else:
        low = key_of_rank(keys, taps, (count - one).shifted_down(1), like)
        high = key_from(keys, taps, low, count.shifted_down(1), like) if paired else low
    count = nans.if_equal(zero, count, zero)
    v = top if is_real(job.coding.kind) else zero
    low, high = count.if_equal(zero, v, low), count.if_equal(zero, v, high)
    return decoded(job.coding, paired, low, high, like)


cdef inline bint any_above(
    const Rank* job, const char* src, i64 step, Key limit
) noexcept nogil:
    """Whether, signs aside, any item under or between a vector of windows is above `limit`."""
    cdef Vec[Key] v, largest = v.all(limit), top = v.all(highest_key(limit))
    cdef const char* item
    cdef i64 tap
    for tap in range(job.taps):
        item = src + job.offsets[tap]
        v = (v.load(item) & top).larger(v.load(item + (step - 1) * VECTOR_BYTES) & top)
        largest = largest.larger(v)
    return (largest ^ v.all(limit)).any_set()


cdef void rank_the_rest(
    const Span* span, const Rank* job, const char* last_done, bint has_nan, Key like
) noexcept nogil:
    """Do the vectors that start after `last_done`, and those that hold a mark or a NaN."""
    cdef Vec[Key] v
    cdef i64 block, row, lane, step = span.src_step, count = min(span.width, v.lanes())
    cdef const char* src
    cdef char* dst
    for block in range(span.blocks):
        for row in range(span.rows):
            dst, lane = span.dst + block * span.dst_block + row * span.dst_row, 0
            while lane < span.width:
                # The last vector overlaps the one before.
                lane = min(lane, span.width - count)
                src = span.src + block * span.src_block + row * span.src_row
                src += lane * step * sizeof(Key)
                if (
                    src > last_done or (job.marks and any_above(job, src + job.marks, step, <Key>0))
                    or (has_nan and any_above(job, src, step, infinity_bits(job.coding.kind, like)))
                ):
                    write_items(span, dst, lane, rank_anything(span, job, src, like), like)
                lane += count


cdef inline void read_keys(
    Vec[Key]* keys, const char* src, const i64* offsets, int taps, i64 step, Coding coding,
    Vec[Key]* largest, Key like,
) noexcept nogil:
    """Read a few taps. `largest` tracks the magnitude of reals, whose NaNs get no proper key."""
    cdef Vec[Key] v
    cdef int tap
    for tap in range(taps):
        keys[tap] = v.load_every(src + offsets[tap], step)
    if Key is not uint8_t and is_real(coding.kind):
        for tap in range(taps):
            largest[0] = largest[0].larger(keys[tap] & v.all(highest_key(like)))
            keys[tap] = real_key(keys[tap], coding.merges_zeros, like)
    elif integer_flip(coding.kind, like):
        for tap in range(taps):
            keys[tap] = keys[tap] ^ v.all(integer_flip(coding.kind, like))


cdef inline Vec[Key] rank_even(
    const Span* shared_span, const Rank* shared_job, const char* last, bint is_mode, int taps,
    Key like,
) noexcept nogil:
    """Run a network of 2, 4 or 8 taps on the vectors that start by `last`."""
    cdef Span span = shared_span[0]
    cdef Rank job = shared_job[0]
    cdef Coding coding = Coding(job.coding.kind, is_mode)
    cdef Vec[Key] keys[8]
    cdef Vec[Key] v
    cdef Vec[Key] largest[1]
    cdef i64[8] offsets
    cdef i64 block, row, lane, count = min(span.width, v.lanes())
    cdef const char* line
    cdef const char* src
    cdef char* dst
    largest[0] = v.all(0)
    for lane in range(taps):
        offsets[lane] = job.offsets[lane]
    if taps == 2:
        coding = Coding(v.kind() if job.reads_keys else coding.kind, False)
    for block in range(span.blocks):
        for row in range(span.rows):
            line = span.src + block * span.src_block + row * span.src_row
            dst, lane = span.dst + block * span.dst_block + row * span.dst_row, 0
            while lane < span.width:
                lane = min(lane, span.width - count)
                src = line + lane * span.src_step * sizeof(Key)
                if rarely(src > last):
                    break
                if span.src_step == 1:
                    read_keys(keys, src, offsets, taps, 1, coding, largest, like)
                else:
                    read_keys(keys, src, offsets, taps, 2, coding, largest, like)
                if is_mode:
                    keys[0] = keys[1] = commonest_of_few(keys, taps, like)
                else:
                    middles_of_even(keys, taps, like)
                v = decoded(job.coding, not is_mode, keys[0], keys[1], like)
                write_items(&span, dst, lane, v, like)
                lane += count
    return largest[0]


cdef inline void copy_rows(Vec[Key]* to, Vec[Key]* source, int side, Key like) noexcept nogil:
    """Copy all rows but one. A loop would keep the compiler from holding them in registers."""
    copy_row(to, source, side, like)
    copy_row(to + side, source + side, side, like)
    if side == 5:
        copy_row(to + 2 * side, source + 2 * side, side, like)
        copy_row(to + 3 * side, source + 3 * side, side, like)


cdef inline void copy_row(Vec[Key]* to, Vec[Key]* source, int side, Key like) noexcept nogil:
    to[0], to[1], to[2] = source[0], source[1], source[2]
    if side == 5:
        to[3], to[4] = source[3], source[4]


cdef inline Vec[Key] rank_squares(
    const Span* shared_span, const Rank* job, const char* last, int side, Key like
) noexcept nogil:
    """Run a network of 9 or 25 taps. Where windows move down by one row, each is sorted once."""
    cdef Span span = shared_span[0]
    cdef Coding coding = Coding(job.coding.kind, False)
    cdef Vec[Key] keys[LARGEST_NETWORK]
    cdef Vec[Key] held[LARGEST_NETWORK]
    cdef Vec[Key] largest[1]
    cdef Vec[Key] v
    cdef i64[5] newest
    cdef i64 block, top, row, rows, lane, tap
    cdef int kept = side * (side - 1)
    cdef i64 count = min(span.width, v.lanes()), height = ROLLED_ROWS
    cdef const char* src
    cdef char* dst
    largest[0] = v.all(0)
    for tap in range(side):
        newest[tap], keys[tap] = job.offsets[kept + tap], v.all(0)
    for row in range(side - 1):
        copy_row(held + row * side, keys, side, like)
    for tap in range(kept):
        if job.offsets[tap + side] != job.offsets[tap] + span.src_row:
            height = 1
    for block in range(span.blocks):
        top = 0
        while top < span.rows:
            rows, lane = min(height, span.rows - top), 0
            while lane < span.width:
                lane = min(lane, span.width - count)
                src = span.src + block * span.src_block + top * span.src_row + lane * sizeof(Key)
                dst = span.dst + block * span.dst_block + top * span.dst_row
                for row in range(side - 1 if src <= last else 0):
                    read_keys(keys, src, job.offsets + row * side, side, 1, coding, largest, like)
                    sort_few(keys, side, 1, like)
                    copy_row(held + kept, keys, side, like)
                    copy_rows(held, held + side, side, like)
                for row in range(rows):
                    if rarely(src > last):
                        break
                    read_keys(keys + kept, src, newest, side, 1, coding, largest, like)
                    sort_few(keys + kept, side, 1, like)
                    copy_rows(keys, held, side, like)
                    copy_rows(held, keys + side, side, like)
                    v = middle_of_sorted_rows(keys, side, like)
                    write_items(&span, dst, lane, decoded(coding, False, v, v, like), like)
                    src, dst = src + span.src_row, dst + span.dst_row
                lane += count
            top += rows
    return largest[0]


cdef void rank_as(const Span* span, const Rank* job, Key like) noexcept nogil:
    cdef Vec[Key] v, largest = v.all(0)
    cdef i64 taps = job.taps if 1 <= span.src_step <= 2 - job.taps % 2 else 0
    # The last place from which whole vectors of every tap can be loaded.
    cdef const char* last = (
        span.end - job.marks - job.offsets[job.taps - 1] - span.src_step * VECTOR_BYTES
    )
    if job.is_mode and taps == 4:
        largest = rank_even(span, job, last, True, 4, like)
    elif job.is_mode and taps == 8:
        largest = rank_even(span, job, last, True, 8, like)
    elif job.is_mode or taps not in (2, 4, 8, 9, LARGEST_NETWORK):
        last = NULL
    elif taps == 2:
        largest = rank_even(span, job, last, False, 2, like)
    elif taps == 4:
        largest = rank_even(span, job, last, False, 4, like)
    elif taps == 8:
        largest = rank_even(span, job, last, False, 8, like)
    elif taps == 9:
        largest = rank_squares(span, job, last, 3, like)
    else:
        largest = rank_squares(span, job, last, 5, like)
    cdef bint has_nan = is_real(job.coding.kind) and exceeds_infinity(job.coding, largest, like)
    cdef const char* farthest = (
        span.src + (span.blocks - 1) * span.src_block + (span.rows - 1) * span.src_row
        + span.width * span.src_step * sizeof(Key)
    )
    if has_nan or job.marks or farthest > last:
        rank_the_rest(span, job, last, has_nan, like)


cdef void rank(const Span* span, void* argument) noexcept nogil:
    cdef const Rank* job = <const Rank*>argument
    cdef i64 size = size_of(job.coding.kind)
    if size == 1:
        rank_as(span, job, <uint8_t>0)
    elif size == 2:
        rank_as(span, job, <int16_t>0)
    elif size == 4:
        rank_as(span, job, <int32_t>0)
    else:
        rank_as(span, job, <int64_t>0)
