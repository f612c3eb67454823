"""Divide a block of window sums by the average's divisors, which are a product over the axes."""

from .isa cimport row_kernels
from .items cimport size_of, write_real
from .nest cimport Loop, Nest, add_loop, arrange_around, run_nest, start_nest, sweep_nest
from .problem cimport FIXED, KERNEL, Axis, DivisorRule, divisor_factor
from .tiling cimport CHANNEL, MOST_DIMS, SPATIAL


cdef bint varies(const Axis* axis, DivisorRule rule, i64 start, i64 count) noexcept nogil:
    if count == 1 or rule == FIXED:
        return False
    return axis.adaptive or rule != KERNEL and not (
        divisor_factor(axis, rule, start) == axis.kernel
        and divisor_factor(axis, rule, start + count - 1) == axis.kernel
    )


cdef void fill_lanes(
    const Problem* problem, Divisors* tables, int work, i64 start, i64 count, i64 channels
) noexcept nogil:
    cdef const Axis* axis = &problem.axes[problem.rank - 1]
    cdef char* entry = tables.lanes
    cdef i64 window, _channel, factor
    if tables.lanes_start == start and tables.lanes_count == count:
        return
    tables.lanes_start, tables.lanes_count = start, count
    for window in range(start, start + count):
        factor = divisor_factor(axis, problem.divisor_rule, window)
        for _channel in range(channels):
            write_real(entry, work, factor)
            entry += size_of(work)


cdef void sweep_and_divide(
    const Problem* problem, Divisors* tables, Sweep job, const Block* windows,
    const View* dst, const View* src,
) noexcept nogil:
    """Run `job` over `windows`, which the views start at, and divide. Channels are last.

    `tables.rows` has room for each window, and `tables.lanes` for a row of them and a vector.
    """
    cdef int dim, last = SPATIAL + problem.rank - 1
    cdef i64 channels = windows.count[CHANNEL], entries = 1, window, entry, count
    cdef i64 src_size = size_of(job.src_kind)
    cdef i64[MOST_DIMS] table_strides
    cdef double factor
    cdef const Axis* axis
    cdef Nest nest
    cdef bint along_lanes = channels == problem.channels and (
        channels == 1 or src.strides[last] == channels * src_size
    ) and varies(
        &problem.axes[last - SPATIAL], problem.divisor_rule, windows.start[last], windows.count[last]
    )
    tables.rows[0] = problem.divisor if problem.divisor_rule == FIXED else 1
    for dim in range(last, -1, -1):
        table_strides[dim] = 0
        if dim < SPATIAL or (dim == last and along_lanes):
            continue
        axis = &problem.axes[dim - SPATIAL]
        count = 1
        if varies(axis, problem.divisor_rule, windows.start[dim], windows.count[dim]):
            table_strides[dim], count = entries, windows.count[dim]
        for window in range(count - 1, -1, -1):
            factor = divisor_factor(axis, problem.divisor_rule, windows.start[dim] + window)
            for entry in range(entries):
                tables.rows[window * entries + entry] = tables.rows[entry] * factor
        entries *= count
    job.divisors = tables.rows
    start_nest(&nest, dst, src)
    for dim in range(last + 1):
        if not (along_lanes and (dim == last or dim == CHANNEL)):
            add_loop(&nest, windows.count[dim], dst.strides[dim], src.strides[dim], table_strides[dim])
    if not along_lanes:
        sweep_nest(&nest, &job)
        return
    fill_lanes(problem, tables, job.work, windows.start[last], windows.count[last], channels)
    job.lane_divisors = tables.lanes
    count = windows.count[last] * channels
    arrange_around(&nest, Loop(count, 1, src.strides[last] // (channels * src_size), 0))
    run_nest(&nest, row_kernels().sweep, &job)
