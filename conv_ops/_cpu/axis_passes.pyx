"""The ways to reduce one axis of a tile. A separable pool is one of these per axis."""

from .isa cimport row_kernels
from .items cimport floor_div, gcd, size_of
from .jobs cimport KEEP, SUM, Runs, Span
from .nest cimport Loop, Nest, add_loop, arrange, arrange_around, nest_over, run_nest
from .problem cimport Taps, data_taps, span_of

cdef enum:
    LADDER_RADIX = 4


cdef Segment segment_at(const Axis* axis, i64 window, i64 stop) noexcept nogil:
    cdef Taps taps = data_taps(axis, window)
    cdef i64 windows = 1
    if taps.count == axis.kernel and not axis.adaptive:
        windows = floor_div(axis.high - span_of(axis) - taps.first, axis.stride) + 1
    return Segment(min(windows, stop - window), taps.first if taps.count else axis.low, taps.count)


cdef void reduce_rows(
    const Pass* step, Nest* nest, char* dst, i64 first, i64 taps, i64 carry
) noexcept nogil:
    """Reduce `taps` rows from position `first` into `dst`, a few at a time."""
    cdef i64[TAPS_PER_SWEEP] offsets
    cdef i64 tap, pitch = step.src.strides[step.dim] * (step.axis.dilation if taps > 1 else 0)
    cdef Sweep job = step.job
    for tap in range(min(taps, <i64>TAPS_PER_SWEEP)):
        offsets[tap] = tap * pitch
    job.offsets, job.carry = offsets, carry
    nest.dst, nest.src = dst, step.src.data
    if taps:
        nest.src += (first - step.origin) * step.src.strides[step.dim]
    while True:
        job.taps = min(taps, <i64>TAPS_PER_SWEEP)
        run_nest(nest, row_kernels().sweep, &job)
        taps -= job.taps
        if not taps:
            return
        nest.src += job.taps * pitch
        job.carry = -1


cdef void reduce_by_segments(const Pass* step) noexcept nogil:
    """Reduce each window from its own taps."""
    cdef i64 done = 0, dst_stride = step.dst.strides[step.dim]
    cdef Sweep job = step.job
    cdef Segment segment
    cdef Nest nest
    while done < step.count:
        segment = segment_at(step.axis, step.start + done, step.start + step.count)
        nest_over(&nest, &step.dst, &step.src, step.counts, step.dims, step.dim)
        if segment.windows > 1:
            add_loop(
                &nest, segment.windows, dst_stride, step.src.strides[step.dim] * step.axis.stride, 0
            )
        job.taps, job.carry = segment.taps, segment.taps > TAPS_PER_SWEEP
        arrange(&nest, &job)
        reduce_rows(step, &nest, step.dst.data + done * dst_stride, segment.first, segment.taps, 0)
        done += segment.windows


cdef struct Scan:
    const Pass* step
    # Over the other dimensions: from the source, and within the destination.
    Nest reading, merging
    Sweep merge
    # Windows this far apart have their taps on one grid.
    i64 skip
    char* prefix


cdef inline char* row_of(const Scan* scan, i64 window) noexcept nogil:
    return scan.step.dst.data + (window - scan.step.start) * scan.step.dst.strides[scan.step.dim]


cdef void merge_rows(Scan* scan, char* dst, const char* src, bint keeps_dst) noexcept nogil:
    scan.merge.carry = -keeps_dst
    scan.merging.dst, scan.merging.src = dst, src
    run_nest(&scan.merging, row_kernels().sweep, &scan.merge)


cdef i64 scan_block(Scan* scan, i64 head) noexcept nogil:
    """Reduce the windows that start within window `head`, and return the next one."""
    cdef const Pass* step = scan.step
    cdef const Axis* axis = step.axis
    cdef Taps taps = data_taps(axis, head)
    cdef i64 pivot = taps.first + taps.count * axis.dilation, edge = pivot, rows
    cdef i64 window, stop = head + scan.skip
    cdef char* row
    if not taps.count:
        reduce_rows(step, &scan.reading, row_of(scan, head), 0, 0, 0)
        return stop
    while stop < step.start + step.count:
        taps = data_taps(axis, stop)
        if not taps.count or taps.first >= pivot:
            break
        stop += scan.skip
    window = stop - scan.skip
    while window >= head:
        row, taps = row_of(scan, window), data_taps(axis, window)
        rows = floor_div(edge - taps.first, axis.dilation)
        if not rows:
            merge_rows(scan, row, row_of(scan, window + scan.skip), False)
        else:
            reduce_rows(
                step, &scan.reading, row, taps.first, rows,
                row_of(scan, window + scan.skip) - row if edge < pivot else 0,
            )
        edge, window = taps.first, window - scan.skip
    edge, window = pivot, head + scan.skip
    while window < stop:
        taps = data_taps(axis, window)
        rows = floor_div(taps.first - edge, axis.dilation) + taps.count
        if rows:
            reduce_rows(step, &scan.reading, scan.prefix, edge, rows, -(edge > pivot))
            edge += rows * axis.dilation
        if edge > pivot:
            merge_rows(scan, row_of(scan, window), scan.prefix, True)
        window += scan.skip
    return stop


cdef void reduce_by_scans(const Pass* step, char* spare) noexcept nogil:
    """Reduce overlapping windows at a cost that does not grow with them (van Herk, Gil-Werman).

    Windows that share a cell are each a suffix up to it joined to a prefix from it. Unlike a
    running sum, neither holds anything from outside the window. `spare` is as large as `dst`.
    """
    cdef Scan scan
    cdef i64 first, window
    scan.step, scan.prefix, scan.merge = step, spare, step.job
    scan.skip = step.axis.dilation // gcd(step.axis.stride, step.axis.dilation)
    scan.merge.carry = -1
    nest_over(&scan.reading, &step.dst, &step.src, step.counts, step.dims, step.dim)
    arrange(&scan.reading, &scan.merge)
    scan.merge.src_kind, scan.merge.transform, scan.merge.zero_nans = step.job.work, KEEP, False
    nest_over(&scan.merging, &step.dst, &step.dst, step.counts, step.dims, step.dim)
    arrange(&scan.merging, &scan.merge)
    for first in range(min(scan.skip, step.count)):
        window = step.start + first
        while window < step.start + step.count:
            window = scan_block(&scan, window)


cdef void reduce_by_runs(const Pass* step, i64* table, bint fill_table) noexcept nogil:
    """Reduce along the contiguous axis, with the lanes inside one window at a time."""
    cdef Runs job = Runs(step.job, table, table + step.count)
    cdef i64 window, size = size_of(step.job.src_kind)
    cdef Taps taps
    cdef Nest nest
    for window in range(step.count if fill_table else 0):
        taps = data_taps(step.axis, step.start + window)
        table[window] = (taps.first - step.origin) * size if taps.count else 0
        table[step.count + window] = taps.count
    nest_over(&nest, &step.dst, &step.src, step.counts, step.dims, step.dim)
    arrange_around(&nest, Loop(step.count, 1, min(step.axis.dilation, step.axis.size), 0))
    run_nest(&nest, row_kernels().runs, &job)


cdef int ladder_levels(i64 kernel) noexcept nogil:
    cdef int levels = 0
    while kernel > (6 if levels else 9):
        kernel, levels = kernel // LADDER_RADIX, levels + 1
    return levels


cdef i64 climb_ladder(
    const Axis* axis, Sweep job, const View* rows, i64 size, i64 cell_stride,
    char* levels, i64 level_size, i64* offsets,
) noexcept nogil:
    """Reduce `size` bytes of padded rows over 4, 16, 64... taps, each level from the one below.

    A window is then a few items of each level. This gives their offsets, and returns how many.
    """
    cdef i64[LADDER_RADIX] rungs
    cdef i64 pitch = axis.dilation * cell_stride, length = 1, left = axis.kernel, taps = 0, i
    cdef int level, top = ladder_levels(axis.kernel)
    cdef Span span = Span(
        NULL, rows.data, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1, 0, rows.begin, rows.end
    )
    job.taps, job.offsets = LADDER_RADIX, rungs
    for level in range(top):
        # A sum takes each tap exactly once; a maximum may take some twice, from the top level.
        for i in range(left // length % LADDER_RADIX if job.op == SUM else 0):
            left -= length
            offsets[taps], taps = span.src - rows.data + left * pitch, taps + 1
        for i in range(LADDER_RADIX):
            rungs[i] = i * length * pitch
        size -= rungs[LADDER_RADIX - 1]
        span.dst, span.width = levels + level * level_size, size // size_of(job.work)
        row_kernels().sweep(&span, &job)
        span.src, length = span.dst, length * LADDER_RADIX
    i = 0
    while i < left:
        offsets[taps], taps = span.src - rows.data + min(i, left - length) * pitch, taps + 1
        i += length
    return taps
