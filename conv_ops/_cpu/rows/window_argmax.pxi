# The largest cell of one window at a time, read in place. The lanes are channels, and where
# those are few, neighbouring cells too.

from libc.math cimport INFINITY
from libc.string cimport memcpy

from conv_ops._cpu.gradient_jobs cimport WindowArgmax
from conv_ops._cpu.items cimport F16, F32, U8, i64, size_of
from conv_ops._cpu.jobs cimport Span
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Real, Vec, prefetch_near

cdef enum:
    MOST_WAYS = 4

# What a look is compiled for. `inlined` says that `kind` is a literal. It takes `ways` vectors of
# channels at once, and moves `step` cells along a row each turn.
cdef struct Look:
    int kind
    bint inlined, grouped
    int ways
    i64 step


cdef inline Vec[Real] largest_lane(Vec[Real] v, Real _zero) noexcept nogil:
    """Return the largest lane in every lane."""
    cdef int way
    for way in range(4):
        if <i64>sizeof(Real) <= (32 >> way) < VECTOR_BYTES:
            v = v.larger(v.swapped(32 >> way))
    return v


cdef inline Real first_of_largest(Vec[Real] best, Vec[Real] where, Real zero) noexcept nogil:
    cdef Vec[Real] top = largest_lane(best, zero)
    return -largest_lane(best.if_equal(top, top.all(0) - where, top.all(-INFINITY)), zero).lane(0)


cdef inline void look_over(
    const Span* span, const WindowArgmax* job, Look look, Tail tail, const char* src, i64 columns,
    Vec[Real] cell_of, Vec[Real]* best, Vec[Real]* where, Real flip,
) noexcept nogil:
    """Leave each lane's largest flipped item in `best`, and its position or a negative."""
    cdef Vec[Real] v, place, row_end, cell_sum, nan_free = v.all(0)
    cdef i64 size = size_of(look.kind), pitch = job.channels * size, row, left
    cdef const char* at
    cdef int way
    cdef i64 ahead = job.ahead
    for way in range(look.ways):
        best[way], where[way] = v.all(-INFINITY), v.all(UNDECIDED)
    for row in range(job.rows):
        at, left = src + job.offsets[row] * pitch, columns
        place = v.all((<const Real*>job.positions)[row])
        if look.grouped:
            row_end, place = place + v.all(<Real>columns), place + cell_of
        while left > 0:
            for way in range(look.ways):
                prefetch_near(at + way * v.lanes() * size + ahead)
                if look.ways > 1:
                    v = v.load_as(at + way * v.lanes() * size, look.kind)
                elif look.inlined:
                    v = v.load_as(loadable(tail, at), look.kind)
                else:
                    v = v.gather(at, look.kind, 1, v.lanes(), span.begin, span.end)
                v = v ^ v.all(flip)
                v = row_end.if_above(place, v, v.all(-INFINITY)) if look.grouped else v
                where[way] = v.if_above(best[way], place, where[way])
                best[way] = v.larger(best[way])
                # A sum may be NaN when none of its terms is, which costs only a second look.
                cell_sum = cell_sum + v if way else v
            nan_free = nan_free + cell_sum
            place = place + v.all(<Real>look.step)
            at, left = at + look.step * pitch, left - (look.step if look.grouped else 1)
    for way in range(0 if job.omit_nan else look.ways):
        where[way] = nan_free.if_nan(v.all(UNDECIDED), where[way])
        best[way] = nan_free.if_nan(v.all(INFINITY), best[way]) if look.grouped else best[way]


cdef inline Vec[Real] write_channels(
    const Span* span, const WindowArgmax* job, Look look, Tail tail, const char* src, i64 columns,
    i64 item, i64 first, i64 count, Real flip,
) noexcept nogil:
    """Do `count` channels in each way. Return a vector with a negative if any is undecided."""
    cdef Vec[Real] v, least = v.all(0)
    cdef Vec[Real] best[MOST_WAYS]
    cdef Vec[Real] where[MOST_WAYS]
    cdef int way
    look_over(span, job, look, tail, src, columns, least, best, where, flip)
    for way in range(look.ways):
        v = best[way] ^ v.all(flip)
        if look.inlined:
            v.store_as(span.dst + item * size_of(look.kind), look.kind, 1, count)
        else:
            v.scatter(span.dst + item * size_of(look.kind), look.kind, 1, count)
        where[way].store_indices(job.indices + item, first, count)
        least, item = least.smaller(where[way]), item + count
    return least if look.ways > 1 else v.all(<Real>count).if_above(v.ramp(), least, v.all(0))


cdef inline bint argmax_by_window(
    const Span* shared_span, const WindowArgmax* shared_job, int kind, bint inlined, bint grouped,
    Real flip,
) noexcept nogil:
    """Return whether any window is undecided."""
    cdef Span span = shared_span[0]
    cdef WindowArgmax job = shared_job[0]
    cdef Vec[Real] v, cell_of, channel_of, least = v.all(0)
    cdef Vec[Real] best[1]
    cdef Vec[Real] where[1]
    cdef i64 lanes = v.lanes(), size = size_of(kind), pitch = job.channels * size
    cdef i64 step = lanes // job.channels if grouped else job.dilation
    cdef i64 block, window, channel, columns, first, item, winner, signs = 0
    cdef const char* src
    cdef char[TAIL_BYTES] copy
    cdef Tail tail = copy_tail(copy, &span, lanes * size if inlined else 1)
    cdef Look one = Look(kind, inlined, grouped, 1, step)
    cdef Look many = Look(kind, inlined, False, MOST_WAYS, step)
    if grouped:
        cell_of = v.all(0)
        for item in range(step):
            cell_of = v.ramp().if_above(v.all(item * job.channels - 1), v.all(item), cell_of)
        channel_of = v.ramp() - cell_of * v.all(job.channels)
        cell_of = v.all(job.channels).if_above(channel_of, cell_of, v.all(INFINITY))
    for block in range(span.blocks):
        for window in range(span.width):
            columns, channel = job.columns.counts[window], 0
            first = span.aux + job.columns.shift + job.columns.firsts[window]
            src = span.src + block * span.src_block + first * pitch
            item = block * span.aux_block + window * job.channels
            while inlined and not grouped and channel + MOST_WAYS * lanes <= job.channels:
                least = least.smaller(write_channels(
                    &span, &job, many, tail, src + channel * size, columns, item + channel, first,
                    lanes, flip,
                ))
                channel += MOST_WAYS * lanes
            while not grouped and channel < job.channels:
                least = least.smaller(write_channels(
                    &span, &job, one, tail, src + channel * size, columns, item + channel, first,
                    min(job.channels - channel, lanes), flip,
                ))
                channel += lanes
            if grouped:
                look_over(&span, &job, one, tail, src, columns, cell_of, best, where, flip)
            for channel in range(job.channels if grouped else 0):
                v = channel_of.if_equal(v.all(channel), best[0], v.all(-INFINITY))
                winner = <i64>first_of_largest(v, where[0], flip)
                signs |= winner
                job.indices[item + channel] = first + winner if winner >= 0 else -1
                if winner >= 0:
                    memcpy(
                        span.dst + (item + channel) * size, src + winner * pitch + channel * size,
                        size,
                    )
    return signs < 0 or least.any_negative()


cdef inline void argmax_by_grouping(
    const Span* span, WindowArgmax* job, int kind, bint inlined, Real flip
) noexcept nogil:
    if job.groups_cells:
        job.undecided |= argmax_by_window(span, job, kind, inlined, True, flip)
    else:
        job.undecided |= argmax_by_window(span, job, kind, inlined, False, flip)


cdef void window_argmax_as(const Span* span, WindowArgmax* job, Real flip) noexcept nogil:
    cdef Vec[Real] v
    if job.kind == v.kind():
        argmax_by_grouping(span, job, v.kind(), True, flip)
    elif Real is float and job.kind == F16:
        argmax_by_grouping(span, job, F16, True, flip)
    elif Real is float and job.kind == U8:
        argmax_by_grouping(span, job, U8, True, flip)
    else:
        argmax_by_grouping(span, job, job.kind, False, flip)


cdef void window_argmax(const Span* span, void* argument) noexcept nogil:
    cdef WindowArgmax* job = <WindowArgmax*>argument
    if job.work == F32:
        window_argmax_as(span, job, (<const float*>job.flip.bytes)[0])
    else:
        window_argmax_as(span, job, (<const double*>job.flip.bytes)[0])
