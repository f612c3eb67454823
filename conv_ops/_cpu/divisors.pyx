"""Divide a block of window sums by the average's divisors, which are a product over the axes."""

from .isa cimport row_kernels
from .items cimport size_of, write_real
from .nest cimport Loop, Nest, add_loop, arrange_around, run_nest, start_nest, sweep_nest
from .problem cimport FIXED, KERNEL, divisor_factor
from .tiling cimport CHANNEL, MOST_DIMS, SPATIAL


cdef bint varies(const Axis* axis, DivisorRule rule, i64 start, i64 count) noexcept nogil:
    if count == 1 or rule == FIXED:
        return False
    return axis.adaptive or rule != KERNEL and not (
        divisor_factor(axis, rule, start) == axis.kernel
        and divisor_factor(axis, rule, start + count - 1) == axis.kernel
    )


cdef const char* factors_for(
    Factors* table, const Axis* axis, DivisorRule rule, int work, i64 start, i64 count, i64 channels
) noexcept nogil:
    """Return the factors of `count` windows from `start`, listing them if the table has not."""
    cdef i64 window, _channel, factor, size = size_of(work), room = LEAST_FACTORS // channels
    cdef char* entry = table.items
    if start < table.start or start + count > table.start + table.count:
        table.start = 0 if start + count <= room else start
        table.count = min(max(count, room), axis.windows - table.start)
        for window in range(table.start, table.start + table.count):
            factor = divisor_factor(axis, rule, window)
            for _channel in range(channels):
                write_real(entry, work, factor)
                entry += size
    return table.items + (start - table.start) * channels * size


cdef void sweep_and_divide(
    const Problem* problem, Divisors* tables, Sweep job, const Block* windows,
    const View* dst, const View* src,
) noexcept nogil:
    """Run `job` over `windows`, which the views start at, and divide. Channels are last.

    `tables.rows` has room for each window, and `tables.lanes` for a row of them.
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
        &problem.axes[last - SPATIAL], problem.divisor_rule, windows.start[last],
        windows.count[last]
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
            add_loop(
                &nest, windows.count[dim], dst.strides[dim], src.strides[dim], table_strides[dim]
            )
    if not along_lanes:
        sweep_nest(&nest, &job)
        return
    job.lane_divisors = factors_for(
        &tables.lanes, &problem.axes[last - SPATIAL], problem.divisor_rule, job.work,
        windows.start[last], windows.count[last], channels,
    )
    count = windows.count[last] * channels
    arrange_around(&nest, Loop(count, 1, src.strides[last] // (channels * src_size), 0))
    run_nest(&nest, row_kernels().sweep, &job)
