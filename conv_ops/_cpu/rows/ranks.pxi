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
    ROLLED_ROWS = 12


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


cdef inline Vec[Key] read_key(
    const char* src, bint by_twos, Coding coding, Vec[Key] flip, Vec[Key]* largest, Key like
) noexcept nogil:
    """`largest` tracks the magnitude of reals, whose NaNs get no proper key here."""
    cdef Vec[Key] v = flip.load_every(src, 2) if by_twos else flip.load(src)
    if Key is uint8_t or not is_real(coding.kind):
        return v ^ flip
    largest[0] = largest[0].larger(v & v.all(highest_key(like)))
    return real_key(v, coding.merges_zeros, like)


cdef inline Vec[Key] settle_few(
    const char* src, const i64* offsets, int taps, bint by_twos, Coding coding, Coding result,
    Vec[Key]* largest, Key like,
) noexcept nogil:
    """Return the items of one vector of windows. Only a mode's coding merges zeros."""
    cdef Vec[Key] keys[8]
    cdef Vec[Key] v, flip = v.all(integer_flip(coding.kind, like))
    cdef int tap
    for tap in range(taps):
        keys[tap] = read_key(src + offsets[tap], by_twos, coding, flip, largest, like)
    if coding.merges_zeros:
        v = commonest_of_few(keys, taps, like)
        return decoded(coding, False, v, v, like)
    middles_of_even(keys, taps, like)
    return decoded(result, True, keys[0], keys[1], like)


cdef inline Vec[Key] rank_even(
    const Span* shared_span, const Rank* shared_job, const char* last, bint is_mode, int taps,
    Key like,
) noexcept nogil:
    """Run a network of 2, 4 or 8 taps on the vectors that start by `last`."""
    cdef Span span = shared_span[0]
    cdef Rank job = shared_job[0]
    cdef Coding coding = Coding(job.coding.kind, is_mode)
    cdef Vec[Key] v
    cdef Vec[Key] largest[1]
    cdef i64[8] offsets
    cdef i64 block, row, lane, tap, count = min(span.width, v.lanes())
    cdef const char* line
    cdef const char* src
    cdef char* dst
    largest[0] = v.all(0)
    for tap in range(taps):
        offsets[tap] = job.offsets[tap]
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
                    v = settle_few(src, offsets, taps, False, coding, job.coding, largest, like)
                else:
                    v = settle_few(src, offsets, taps, True, coding, job.coding, largest, like)
                write_items(&span, dst, lane, v, like)
                lane += count
    return largest[0]


cdef inline void read_sorted_row(
    Vec[Key]* row, const char* src, const i64* offsets, int side, Coding coding,
    Vec[Key]* largest, Key like,
) noexcept nogil:
    cdef Vec[Key] keys[5]
    cdef Vec[Key] v, flip = v.all(integer_flip(coding.kind, like))
    # Loops would keep the compiler from holding the keys in registers.
    keys[0] = read_key(src + offsets[0], False, coding, flip, largest, like)
    keys[1] = read_key(src + offsets[1], False, coding, flip, largest, like)
    keys[2] = read_key(src + offsets[2], False, coding, flip, largest, like)
    if side == 5:
        keys[3] = read_key(src + offsets[3], False, coding, flip, largest, like)
        keys[4] = read_key(src + offsets[4], False, coding, flip, largest, like)
    sort_few(keys, side, 1, like)
    row[0], row[1], row[2] = keys[0], keys[1], keys[2]
    if side == 5:
        row[3], row[4] = keys[3], keys[4]


cdef inline Vec[Key] rank_squares(
    const Span* shared_span, const Rank* job, const char* last, int side, Key like
) noexcept nogil:
    """Run a network of 9 or 25 taps. Where windows move down by one row, each is sorted once."""
    cdef Span span = shared_span[0]
    cdef Coding coding = Coding(job.coding.kind, False)
    # The sorted rows: three of three stay in registers, and rows of five go to memory.
    cdef Vec[Key] threes[9]
    cdef Vec[Key] fives[5 * (ROLLED_ROWS + 4)]
    cdef Vec[Key] largest[1]
    cdef Vec[Key] v
    cdef i64[ROLLED_ROWS + 4] starts
    cdef i64[5] offsets
    cdef i64 block, top, row, rows, lane, tap
    cdef i64 count = min(span.width, v.lanes()), height = ROLLED_ROWS
    cdef const char* line
    cdef const char* src
    cdef char* dst
    largest[0] = v = v.all(0)
    threes[3] = threes[4] = threes[5] = threes[6] = threes[7] = threes[8] = v
    for tap in range(side):
        offsets[tap], starts[tap] = job.offsets[tap], job.offsets[tap * side]
        if starts[tap] != tap * span.src_row:
            height = 1
    for row in range(side, ROLLED_ROWS + side - 1):
        starts[row] = row * span.src_row
    for block in range(span.blocks):
        top = 0
        while top < span.rows:
            rows, lane = min(height, span.rows - top), 0
            dst = span.dst + block * span.dst_block + top * span.dst_row
            while lane < span.width:
                lane = min(lane, span.width - count)
                src = span.src + block * span.src_block + top * span.src_row + lane * sizeof(Key)
                while rarely(rows and src + (rows - 1) * span.src_row > last):
                    rows -= 1
                for row in range(rows + side - 1 if rows else 0):
                    line = src + starts[row]
                    if side == 3:
                        threes[0], threes[1], threes[2] = threes[3], threes[4], threes[5]
                        threes[3], threes[4], threes[5] = threes[6], threes[7], threes[8]
                        read_sorted_row(threes + 6, line, offsets, 3, coding, largest, like)
                    else:
                        read_sorted_row(fives + 5 * row, line, offsets, 5, coding, largest, like)
                    if row < side - 1:
                        continue
                    if side == 3:
                        v = middle_of_sorted_rows(threes, 3, like)
                    else:
                        v = middle_of_sorted_rows(fives + 5 * (row - 4), 5, like)
                    v = decoded(coding, False, v, v, like)
                    write_items(&span, dst + (row + 1 - side) * span.dst_row, lane, v, like)
                lane += count
            top += height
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
