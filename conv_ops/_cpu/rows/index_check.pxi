# An index is in its window if, from the window's first position, whole steps along each axis
# reach it. Distances are unsigned, and are offset by LOWEST so that signed lanes can compare them.

from libc.stdint cimport INT32_MIN as LOWEST, int32_t

from conv_ops._cpu.gradient_jobs cimport FEW_RUNGS, IndexCheck, Ladder
from conv_ops._cpu.items cimport i64
from conv_ops._cpu.jobs cimport Span
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Vec

ctypedef Vec[int32_t] Ints


cdef inline Ints climbed(Ints rest, const Ladder* ladder, int rungs) noexcept nogil:
    """Take away each rung that fits. One that does not would wrap round, and so be larger."""
    cdef int rung
    for rung in range(rungs):
        rest = rest.smaller(rest + rest.all(-ladder.rungs[rung]))
    return rest


cdef inline Ints misfits(
    const IndexCheck* job, bint plain, const char* src, Ints to_rest, Ints row_limit,
    Ints column_limit,
) noexcept nogil:
    """Return zeros in the lanes whose indices are right."""
    cdef Ints low = to_rest.load_every(src, 2, 0), high = low.load_every(src, 2, 1)
    cdef Ints rest = low + to_rest, wrong = low.all(-1), found
    if not plain:
        rest = climbed(rest, &job.outer, job.outer.count)
    found = row_limit.if_above(rest, high, wrong)
    rest = climbed(rest, &job.down, FEW_RUNGS if plain else job.down.count)
    found = column_limit.if_above(rest, found, wrong)
    if not plain and job.column_pitch > 1:
        rest = climbed(rest, &job.across, job.across.count)
        found = rest.if_equal(low.all(LOWEST), found, wrong)
    return (low & high).if_equal(wrong, low.all(0), found)


cdef inline bint any_misfit(
    const Span* shared_span, const IndexCheck* shared_job, bint plain, bint by_window
) noexcept nogil:
    """A run is a row of windows, or with `by_window` the channels of one."""
    cdef Span span = shared_span[0]
    cdef IndexCheck job = shared_job[0]
    cdef Ints v, origin, to_rest, row_limit, column_limit, found = v.all(0)
    cdef i64 block, row, run, lane, lanes = v.lanes()
    cdef i64 length = job.channels * (1 if by_window else span.width)
    cdef Ints in_last = v.all((length - 1) % lanes + 1).if_above(v.ramp(), v.all(-1), v.all(0))
    cdef const char* src
    cdef char[TAIL_BYTES] copy
    cdef Tail tail = copy_tail(copy, &span, 2 * VECTOR_BYTES)
    for row in range(span.rows):
        row_limit = v.all(<int32_t>(LOWEST + job.rows.counts[row] * job.row_pitch))
        origin = v.all(<int32_t>(
            LOWEST - job.origin - (job.rows.firsts[row] + job.rows.shift) * job.row_cells
        ))
        for block in range(span.blocks):
            src = span.src + block * span.src_block + row * span.src_row
            for run in range(span.width if by_window else 1):
                lane = 0
                while True:
                    if by_window:
                        to_rest = origin - v.all(job.columns.firsts[run])
                        column_limit = v.all(job.columns.counts[run])
                    else:
                        to_rest = origin - v.load(job.columns.firsts + lane)
                        column_limit = v.load(job.columns.counts + lane)
                    if not plain:
                        column_limit = column_limit * v.all(<int32_t>job.column_pitch)
                    column_limit = column_limit ^ v.all(LOWEST)
                    if lane + lanes >= length:
                        break
                    found = found | misfits(
                        &job, plain, src + 8 * lane, to_rest, row_limit, column_limit
                    )
                    lane += lanes
                found = found | (in_last & misfits(
                    &job, plain, loadable(tail, src + 8 * lane), to_rest, row_limit, column_limit
                ))
                src += 8 * length
    return found.any_set()


cdef void check_indices(const Span* span, void* argument) noexcept nogil:
    cdef IndexCheck* job = <IndexCheck*>argument
    cdef bint plain = not job.outer.count and job.down.count <= FEW_RUNGS and job.column_pitch == 1
    if plain and job.by_window:
        job.doubtful |= any_misfit(span, job, True, True)
    elif plain:
        job.doubtful |= any_misfit(span, job, True, False)
    elif job.by_window:
        job.doubtful |= any_misfit(span, job, False, True)
    else:
        job.doubtful |= any_misfit(span, job, False, False)
