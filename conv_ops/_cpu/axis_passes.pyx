"""The ways to reduce one axis of a tile. A separable pool is one of these per axis."""

from libc.string cimport memcpy

from .isa cimport row_kernels
from .items cimport ceil_div, floor_div, gcd, is_real, size_of
from .jobs cimport MAX, SUM, Runs, Scan, Span
from .nest cimport Loop, Nest, add_loop, arrange, arrange_around, nest_over, run_nest
from .parallel cimport is_interrupted
from .problem cimport Taps, data_taps, most_taps, span_of
from .tiling cimport CHANNEL, MOST_DIMS

cdef enum:
    LADDER_RADIX = 4
    MOST_DOUBLED_VECTORS = 17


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
        if not taps or (taps // TAPS_PER_SWEEP % 64 == 63 and is_interrupted()):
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


cdef void scan_rows(
    const Pass* step, Nest* nest, i64 window, i64 windows, i64 skip, i64 position, i64 first,
    bint merges
) noexcept nogil:
    """Scan from `position` into some windows. A negative `skip` goes backwards through both."""
    cdef const Axis* axis = step.axis
    cdef i64 direction = 1 if skip > 0 else -1, dst_stride = step.dst.strides[step.dim]
    cdef i64 near = axis.low - position if skip > 0 else position - (axis.high - 1)
    cdef i64 missing = max(ceil_div(near, axis.dilation), 0)
    cdef i64 available = max(ceil_div(near + axis.high - axis.low, axis.dilation) - missing, 0)
    cdef Scan job = Scan(
        step.job, first - missing, skip * direction * axis.stride // axis.dilation, available,
        merges
    )
    nest.dst, nest.src = step.dst.data + (window - step.start) * dst_stride, step.src.data
    if available:
        position += direction * missing * axis.dilation
        nest.src += (position - step.origin) * step.src.strides[step.dim]
    nest.loops[nest.depth - 1] = Loop(
        windows, skip * dst_stride, direction * axis.dilation * step.src.strides[step.dim], 0
    )
    run_nest(nest, row_kernels().scan, &job)


cdef void reduce_by_scans(const Pass* step) noexcept nogil:
    """Reduce overlapping windows at a cost that does not grow with them (van Herk, Gil-Werman).

    Windows that share a tap are each a suffix up to it joined to a prefix after it. Unlike a
    running sum, neither holds anything from outside the window.
    """
    cdef const Axis* axis = step.axis
    # Windows `skip` apart have their taps on one grid, and start `every` taps apart on it.
    cdef i64 common = gcd(axis.stride, axis.dilation), stop = step.start + step.count
    cdef i64 skip = axis.dilation // common, every = axis.stride // common
    cdef i64 first, head, windows, pivot
    cdef Sweep job = step.job
    cdef Nest nest
    job.carry = -1
    nest_over(&nest, &step.dst, &step.src, step.counts, step.dims, step.dim)
    arrange(&nest, &job)
    nest.depth += 1
    for first in range(step.start, min(step.start + skip, stop)):
        head = first
        while head < stop:
            windows = min(ceil_div(axis.kernel, every), ceil_div(stop - head, skip))
            pivot = head * axis.stride - axis.before + span_of(axis) - 1
            scan_rows(
                step, &nest, head + (windows - 1) * skip, windows, -skip, pivot,
                axis.kernel - (windows - 1) * every, False,
            )
            if windows > 1:
                scan_rows(
                    step, &nest, head + skip, windows - 1, skip, pivot + axis.dilation, every, True
                )
            head += windows * skip


cdef void reduce_by_runs(const Pass* step, i64* table, bint fill_table) noexcept nogil:
    """Reduce along the contiguous axis, with the lanes inside one window at a time."""
    cdef i64[MOST_DIMS] counts
    cdef Runs job = Runs(
        step.job, step.counts[CHANNEL], most_taps(step.axis) * step.counts[CHANNEL], table,
        table + step.count,
    )
    cdef i64 window, done = 0, start = 0, size = size_of(step.job.src_kind) * job.channels
    cdef Segment segment
    cdef Nest nest
    while fill_table and done < step.count:
        segment = segment_at(step.axis, step.start + done, step.start + step.count)
        for window in range(done, done + segment.windows):
            if segment.taps:
                start = (segment.first + (window - done) * step.axis.stride - step.origin) * size
            table[window], table[step.count + window] = start, segment.taps * job.channels
        done += segment.windows
    memcpy(counts, step.counts, step.dims * sizeof(i64))
    counts[CHANNEL] = 1
    nest_over(&nest, &step.dst, &step.src, counts, step.dims, step.dim)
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
    cdef i64 pitch = axis.dilation * cell_stride, length = 1, left = axis.kernel, taps = 0, i, _i
    cdef int level, top = ladder_levels(axis.kernel)
    cdef Span span = Span(
        NULL, rows.data, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1, 0, rows.begin, rows.end
    )
    cdef i64 lanes = row_kernels().vector_bytes // size_of(job.work)
    if (
        is_real(job.work) and pitch == size_of(job.work)
        and (job.op == SUM or (job.op == MAX and lanes >= 16))
        and axis.kernel < MOST_DOUBLED_VECTORS * lanes
    ):
        # One pass in registers gives a level of whole vectors, and another of what is left over.
        span.dst = levels
        span.dst_row = level_size
        span.width = size // pitch
        job.taps = axis.kernel
        row_kernels().doubling(&span, &job)
        for taps in range(axis.kernel // lanes):
            offsets[taps], left = levels - rows.data + (left - 1) * pitch, left - lanes
        offsets[axis.kernel // lanes] = levels + level_size - rows.data + (left - 1) * pitch
        return ceil_div(axis.kernel, lanes)
    job.taps, job.offsets = LADDER_RADIX, rungs
    for level in range(top):
        # A sum takes each tap exactly once; a maximum may take some twice, from the top level.
        for _i in range(left // length % LADDER_RADIX if job.op == SUM else 0):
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
