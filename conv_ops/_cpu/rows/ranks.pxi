# Medians and modes of small windows, one window per lane. The source is a staged tile of keys.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from conv_ops._cpu.items cimport i64, is_real, size_of
from conv_ops._cpu.jobs cimport Span
from conv_ops._cpu.order_jobs cimport LARGEST_NETWORK, Key, Rank, highest_key
from conv_ops._cpu.rows.simd cimport Vec, rarely


cdef void read_taps(
    const Span* span, const Rank* job, const char* src, Vec[Key]* into, Key like
) noexcept nogil:
    cdef Vec[Key] v
    cdef const i64* offsets = job.offsets
    cdef i64 tap, step = span.src_step, count = min(span.width, v.lanes())
    for tap in range(job.taps):
        if step == 1:
            into[tap] = v.load(src + offsets[tap])
        else:
            into[tap] = v.gather(src + offsets[tap], v.kind(), step, count, span.begin, span.end)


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
    cdef bint paired = not job.is_mode and (job.marks or taps % 2 == 0)
    read_taps(span, job, src, keys, like)
    if job.marks:
        weights, count = keys + taps + 4, zero
        read_taps(span, job, src + job.marks, weights, like)
        for tap in range(taps):
            v = weights[tap].if_equal(zero, one, zero)
            if job.has_nan and job.omit_nan:
                v = keys[tap].if_equal(top, zero, v)
            elif job.has_nan:
                nans = nans + keys[tap].if_equal(top, v, zero)
            keys[tap], weights[tap], count = v.if_equal(zero, top, keys[tap]), v, count + v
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


cdef inline void read_few(
    Vec[Key]* into, const char* src, const i64* offsets, int taps, i64 step, Key like
) noexcept nogil:
    cdef Vec[Key] v
    cdef int group, tap
    # The compiler unrolls two short loops, but not one long one.
    for group in range(5):
        for tap in range(5):
            if 5 * group + tap < taps:
                into[5 * group + tap] = v.load_every(src + offsets[5 * group + tap], step)


cdef inline bint has_gaps(const Rank* job, const char* src, i64 step, Key like) noexcept nogil:
    """Whether some window of a vector holds a mark or a NaN."""
    cdef Vec[Key] v, found = v.all(0), top = v.all(highest_key(like))
    cdef i64 tap
    for tap in range(job.taps):
        # Every item that the lanes step over is a neighbour's, so it is rarely a false alarm.
        v = v.load(src + job.marks + job.offsets[tap])
        if step == 2:
            v = v + v.load(src + job.marks + job.offsets[tap] + sizeof(v))
        found = found.larger(v)
        if job.has_nan:
            found = found.plus_one_if_equal(v.load(src + job.offsets[tap]), top)
            found = found.plus_one_if_equal(
                v.load(src + job.offsets[tap] + (step - 1) * sizeof(v)), top
            )
    return found.any_set()


cdef inline void rank_rows(
    const Span* shared_span, const Rank* shared_job, bint is_mode, int taps, Key like
) noexcept nogil:
    """`taps` is the size of a network that runs in registers, or 0."""
    cdef Span span = shared_span[0]
    cdef Rank job = shared_job[0]
    cdef Vec[Key] keys[LARGEST_NETWORK]
    cdef Vec[Key] v
    cdef i64 block, row, lane, count = min(span.width, v.lanes())
    cdef const char* src
    cdef Key* dst
    for block in range(span.blocks):
        for row in range(span.rows):
            lane = 0
            while lane < span.width:
                # The last vector overlaps the one before.
                lane = min(lane, span.width - count)
                src = span.src + block * span.src_block + row * span.src_row
                src += lane * span.src_step * sizeof(Key)
                if not taps or rarely(job.marks and has_gaps(&job, src, span.src_step, like)):
                    v = rank_anything(shared_span, shared_job, src, like)
                else:
                    if taps % 2 or span.src_step == 1:
                        read_few(keys, src, job.offsets, taps, 1, like)
                    else:
                        read_few(keys, src, job.offsets, taps, 2, like)
                    if is_mode:
                        keys[0] = commonest_of_few(keys, taps, like)
                    elif taps % 2:
                        keys[0] = middle_of_odd(keys, taps, like)
                    else:
                        middles_of_even(keys, taps, like)
                    v = decoded(job.coding, not is_mode and taps % 2 == 0, keys[0], keys[1], like)
                dst = <Key*>(span.dst + block * span.dst_block + row * span.dst_row)
                if count == v.lanes() and span.dst_step == 1:
                    v.store(dst + lane)
                else:
                    v.scatter(<char*>(dst + lane * span.dst_step), v.kind(), span.dst_step, count)
                lane += count


cdef void rank_as(const Span* span, const Rank* job, Key like) noexcept nogil:
    cdef i64 taps = job.taps if 1 <= span.src_step <= 2 - job.taps % 2 else 0
    if job.is_mode and taps == 4:
        rank_rows(span, job, True, 4, like)
    elif job.is_mode and taps == 8:
        rank_rows(span, job, True, 8, like)
    elif job.is_mode or taps not in (2, 4, 8, 9, LARGEST_NETWORK):
        rank_rows(span, job, False, 0, like)
    elif taps == 2:
        rank_rows(span, job, False, 2, like)
    elif taps == 4:
        rank_rows(span, job, False, 4, like)
    elif taps == 8:
        rank_rows(span, job, False, 8, like)
    elif taps == 9:
        rank_rows(span, job, False, 9, like)
    else:
        rank_rows(span, job, False, LARGEST_NETWORK, like)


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
