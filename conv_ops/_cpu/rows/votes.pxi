# The commonest label of each window. A label's count is a box sum of where it is.

from libc.stdint cimport int16_t
from libc.string cimport memset

from conv_ops._cpu.items cimport i64
from conv_ops._cpu.jobs cimport Span
from conv_ops._cpu.order_jobs cimport Votes
from conv_ops._cpu.rows.simd cimport Vec

ctypedef Vec[int16_t] Counts


cdef inline Counts counted(
    Counts total, const int16_t* src, bint matches, Counts label
) noexcept nogil:
    return total.plus_one_if_equal(total.load(src), label) if matches else total + total.load(src)


cdef inline bint add_along(
    int16_t* dst, const int16_t* src, i64 length, i64 taps, i64 pitch, bint matches, Counts label
) noexcept nogil:
    """Add up `taps` items, or count those that are `label`. Return whether any sum is not 0.

    `dst` may be `src`, since each item is read before it is overwritten.
    """
    cdef Counts a, b, seen = label.all(0)
    cdef i64 done = 0, tap, lanes = a.lanes()
    while done < length:
        a = b = a.all(0)
        for tap in range(taps):
            a = counted(a, src + done + tap * pitch, matches, label)
            b = counted(b, src + done + tap * pitch + lanes, matches, label)
        a.store(dst + done)
        b.store(dst + done + lanes)
        seen, done = seen | a | b, done + 2 * lanes
    return seen.any_set()


cdef void vote(const Span* span, void* argument) noexcept nogil:
    cdef Votes job = (<const Votes*>argument)[0]
    cdef int16_t* winners = <int16_t*>span.dst
    cdef Counts label, count, most
    cdef i64 number, length, done, width = span.width
    cdef int axis
    memset(job.most, 0, width * sizeof(int16_t))
    for number in range(job.label_count):
        label, length = label.all(job.labels[number]), width
        for axis in range(1, job.rank):
            length += (job.taps[axis] - 1) * job.pitches[axis]
        if not add_along(
            job.counts, <const int16_t*>span.src, length, job.taps[0], job.pitches[0], True, label
        ):
            continue
        for axis in range(1, job.rank):
            length -= (job.taps[axis] - 1) * job.pitches[axis]
            add_along(
                job.counts, job.counts, length, job.taps[axis], job.pitches[axis], False, label
            )
        done = 0
        while done < width:
            # Labels rise, so a tie stays with the smaller.
            count, most = count.load(job.counts + done), most.load(job.most + done)
            count.if_above(most, label, label.load(winners + done)).store(winners + done)
            count.larger(most).store(job.most + done)
            done += count.lanes()
