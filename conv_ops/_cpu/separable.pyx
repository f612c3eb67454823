"""Pool one axis at a time, outermost first, in tiles that stay in cache.

The first pass streams whole rows of the input through vector lanes, and later ones work on the
smaller result. The problem's channels are last.
"""

from libc.string cimport memcmp

from .axis_passes cimport (
    MOST_LADDER_TAPS, TAPS_PER_SWEEP, Pass, Segment, climb_ladder, reduce_by_runs, reduce_by_scans,
    reduce_by_segments, segment_at,
)
from .divisors cimport sweep_and_divide
from .items cimport i64, size_of
from .jobs cimport COUNT, QUOTIENT, Lookahead, Sweep
from .nest cimport Nest, nest_over, sweep_nest
from .parallel cimport Workload, run_tasks
from .pass_plan cimport (
    ACROSS_CHANNELS, LADDER_BYTES, PADDED_ROWS, RUNS, Plan, State, picks_cells, plan_passes, scans,
)
from .problem cimport Axis, most_taps, reach_of
from .reducers cimport ZERO_OFFSET, as_stored, fill_items
from .tiling cimport (
    CHANNEL, SPATIAL, Block, Tiling, View, cells_under_tile, dense_view, fit_tiles, offset_of,
    start_tiling, tile_at, view_at, volume,
)
from .walk cimport UNSAFE_NORMS, walk_block


cdef void finish(
    const Plan* plan, State* state, Sweep job, const Block* windows, const View* src, char* sums
) noexcept nogil:
    """Run the last sweep of some windows: into the result, or undivided into `sums`."""
    cdef int dim, dims = plan.tiling.order.dims
    cdef View dst = plan.result
    cdef Nest nest
    if sums != NULL:
        dst = dense_view(sums, &plan.tiling.order, plan.tiling.step, size_of(job.work))
    else:
        job.dst_kind, job.root = as_stored(plan.problem.result_kind, job.work), plan.how.root
    dst.data += offset_of(&dst, windows.start, dims)
    job.lookahead = &state.lookahead
    # The next windows lie further along the outermost dimension of which these span several.
    for dim in range(dims - 1, -1, -1):
        if dim != CHANNEL and (windows.count[dim] > 1 or dim >= dims - 2):
            job.dst_ahead = windows.count[dim] * dst.strides[dim]
    if plan.how.divides:
        sweep_and_divide(plan.problem, &state.divisors, job, windows, &dst, src)
    else:
        nest_over(&nest, &dst, src, windows.count, dims, -1)
        sweep_nest(&nest, &job)


cdef void end_with_padded_rows(
    const Plan* plan, char* scratch, const Pass* step, const Block* tile, char* sums
) noexcept nogil:
    cdef i64[MOST_LADDER_TAPS] offsets
    cdef i64 index, cell_stride = step.src.strides[step.dim]
    cdef i64 row_size = reach_of(step.axis, step.count) * cell_stride
    cdef Sweep job = step.job
    cdef View rows = step.src
    cdef Block part = tile[0]
    cdef Tiling parts
    cdef int dim
    job.offsets = offsets
    rows.strides[step.dim] *= step.axis.stride if step.count > 1 else 1
    if not plan.levels:
        job.taps = step.axis.kernel
        for index in range(job.taps):
            offsets[index] = index * step.axis.dilation * cell_stride
        finish(plan, <State*>scratch, job, tile, &rows, sums)
        return
    start_tiling(&parts, plan.tiling.order, tile.count)
    parts.least[step.dim], parts.least[CHANNEL] = step.count, tile.count[CHANNEL]
    fit_tiles(&parts, <double>LADDER_BYTES / row_size * step.count * tile.count[CHANNEL])
    for index in range(parts.tiles):
        part = tile_at(&parts, index)
        rows.data = step.src.data + offset_of(&step.src, part.start, step.dims)
        job.taps = climb_ladder(
            step.axis, step.job, &rows,
            row_size * (volume(part.count, step.dim) // part.count[CHANNEL]), cell_stride,
            scratch + plan.ladder, plan.level_size, offsets,
        )
        for dim in range(step.dims):
            part.start[dim] += tile.start[dim]
        finish(plan, <State*>scratch, job, &part, &rows, sums)


cdef void end_across_channels(
    const Plan* plan, State* state, const Pass* step, Block part, View rows, const i64* earlier,
    i64 earlier_taps, char* sums,
) noexcept nogil:
    """Reduce the last axis, together with the `earlier` offsets of any axis not reduced yet."""
    cdef i64[TAPS_PER_SWEEP] offsets
    cdef i64 tap, other, stop = step.start + step.count, cell_stride = rows.strides[step.dim]
    cdef char* origin = rows.data - step.origin * cell_stride
    cdef Sweep job = step.job
    cdef Segment segment
    for tap in range(most_taps(step.axis)):
        for other in range(earlier_taps):
            offsets[tap * earlier_taps + other] = (
                tap * step.axis.dilation * cell_stride + earlier[other]
            )
    job.offsets = offsets
    while part.start[step.dim] < stop:
        segment = segment_at(step.axis, part.start[step.dim], stop)
        part.count[step.dim], job.taps = segment.windows, segment.taps * earlier_taps
        rows.data = origin + segment.first * cell_stride
        rows.strides[step.dim] = cell_stride * (step.axis.stride if segment.windows > 1 else 1)
        finish(plan, state, job, &part, &rows, sums)
        part.start[step.dim] += segment.windows


cdef void end_with_both_axes(
    const Plan* plan, State* state, const Pass* step, const Block* tile, i64 first_column,
    char* sums
) noexcept nogil:
    """Reduce the last two axes in one sweep. `step` is for the first of them."""
    cdef i64[TAPS_PER_SWEEP] offsets
    cdef i64 tap, stop = step.start + step.count, row_stride = step.src.strides[step.dim]
    cdef Pass columns = step[0]
    cdef Block part = tile[0]
    cdef Segment segment
    columns.axis = step.axis + 1
    columns.dim, columns.origin = step.dim + 1, first_column
    columns.start, columns.count = tile.start[columns.dim], tile.count[columns.dim]
    for tap in range(most_taps(step.axis)):
        offsets[tap] = tap * step.axis.dilation * row_stride
    while part.start[step.dim] < stop:
        segment = segment_at(step.axis, part.start[step.dim], stop)
        part.count[step.dim] = segment.windows
        columns.src.data = step.src.data + (segment.first - step.origin) * row_stride
        columns.src.strides[step.dim] = (
            row_stride * (step.axis.stride if segment.windows > 1 else 1)
        )
        end_across_channels(plan, state, &columns, part, columns.src, offsets, segment.taps, sums)
        part.start[step.dim] += segment.windows


cdef View buffer_view(
    const Plan* plan, char* scratch, i64 offset, const i64* counts
) noexcept nogil:
    cdef View view = dense_view(
        scratch + offset, &plan.tiling.order, counts, size_of(plan.how.job.work)
    )
    view.begin, view.end = scratch, scratch + plan.scratch_size
    return view


cdef View padded_rows(
    const Plan* plan, char* scratch, const Sweep* job, const Block* tile, const Block* cells
) noexcept nogil:
    """Return rows whose padding holds the identity. The view starts at their first data."""
    cdef int last = plan.tiling.order.dims - 1
    cdef const Axis* axis = &plan.problem.axes[last - SPATIAL]
    cdef State* state = <State*>scratch
    cdef Block extent = cells[0]
    cdef i64[3] padding
    extent.count[last] = reach_of(axis, tile.count[last])
    padding[0] = cells.start[last] - (tile.start[last] * axis.stride - axis.before)
    padding[1], padding[2] = cells.count[last], extent.count[last]
    if padding[1] < padding[2] and memcmp(padding, state.padding, sizeof(padding)):
        fill_items(scratch + plan.padded, plan.buffer_size, job.identity.bytes, size_of(job.work))
    state.padding = padding
    cdef View view = buffer_view(plan, scratch, plan.padded, extent.count)
    view.data += padding[0] * view.strides[last]
    return view


cdef void reduce_axis(const Plan* plan, char* scratch, Pass* step) noexcept nogil:
    """Reduce into `step.dst`, which then becomes the source."""
    cdef State* state = <State*>scratch
    cdef bint stale = state.run_windows[0] != step.start or state.run_windows[1] != step.count
    if step.dim == step.dims - 1 and plan.ending == RUNS:
        reduce_by_runs(step, <i64*>(scratch + plan.run_table), stale)
        state.run_windows[0], state.run_windows[1] = step.start, step.count
    elif scans(step.axis):
        reduce_by_scans(step)
    else:
        reduce_by_segments(step)
    step.src, step.job = step.dst, plan.how.job


cdef void reduce_tile(
    const Plan* plan, char* scratch, const Block* tile, const Sweep* reading, char* sums
) noexcept nogil:
    cdef int dim, last = plan.tiling.order.dims - 1, turn = 0
    cdef Block cells = cells_under_tile(plan.problem, tile)
    cdef Pass step
    step.dims, step.counts, step.job = last + 1, cells.count, reading[0]
    step.src = view_at(&plan.image, cells.start, last + 1)
    # The last pass works from cache, so it has time to fetch the cells that follow this tile's.
    cdef Lookahead* lookahead = &(<State*>scratch).lookahead
    lookahead.next, lookahead.lines = step.src.data, plan.lines_per_vector
    for dim in range(last + 1):
        lookahead.next += (cells.count[dim] - 1) * step.src.strides[dim]
    if plan.tiling.parts[last] > 1:
        lookahead.lines = 0
    if plan.ending == PADDED_ROWS and not cells.count[last]:
        # The data may be too far away for its offset in bytes to fit.
        step.axis = &plan.problem.axes[last - SPATIAL]
        cells.start[last] = tile.start[last] * step.axis.stride - step.axis.before
    for dim in range(SPATIAL, last + 1):
        step.axis = &plan.problem.axes[dim - SPATIAL]
        step.dim, step.origin = dim, cells.start[dim]
        step.start, step.count = tile.start[dim], tile.count[dim]
        cells.count[dim] = step.count
        if dim == last and plan.ending == PADDED_ROWS:
            step.src.data += (
                step.start * step.axis.stride - step.axis.before - step.origin
            ) * step.src.strides[dim]
            end_with_padded_rows(plan, scratch, &step, tile, sums)
            return
        if dim == last and plan.ending == ACROSS_CHANNELS and not scans(step.axis):
            if most_taps(step.axis) <= TAPS_PER_SWEEP:
                end_across_channels(
                    plan, <State*>scratch, &step, tile[0], step.src, ZERO_OFFSET, 1, sums
                )
                return
        if dim == last - 1 and plan.joins_last_axes:
            end_with_both_axes(plan, <State*>scratch, &step, tile, cells.start[last], sums)
            return
        if dim == last - 1 and plan.stages:
            step.dst = padded_rows(plan, scratch, reading, tile, &cells)
        elif dim < last and picks_cells(step.axis):
            step.src.strides[dim] *= step.axis.stride if step.count > 1 else 1
            continue
        else:
            step.dst, turn = buffer_view(plan, scratch, plan.buffers[turn], cells.count), 1 - turn
        reduce_axis(plan, scratch, &step)
    finish(plan, <State*>scratch, step.job, tile, &step.src, sums)


cdef void average_numbers(const Plan* plan, char* scratch, const Block* tile) noexcept nogil:
    """Divide each window's sum of numbers by its count of them."""
    cdef Sweep job = plan.how.reading
    cdef View sums = buffer_view(plan, scratch, plan.sums, plan.tiling.step)
    cdef char* origin = sums.data - offset_of(&sums, tile.start, plan.tiling.order.dims)
    cdef i64[2] offsets
    offsets[0], offsets[1] = 0, plan.buffer_size
    reduce_tile(plan, scratch, tile, &job, origin)
    job.transform = COUNT
    reduce_tile(plan, scratch, tile, &job, origin + plan.buffer_size)
    job = plan.how.job
    job.op, job.taps, job.offsets = QUOTIENT, 2, offsets
    finish(plan, <State*>scratch, job, tile, &sums, NULL)


cdef void pool_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef Block tile = tile_at(&plan.visits, index)
    cdef State* state = <State*>scratch
    state.divisors.rows = <double*>(scratch + plan.row_divisors)
    state.divisors.lanes.items = scratch + plan.lane_divisors
    if plan.how.divides_by_count:
        average_numbers(plan, scratch, &tile)
    else:
        reduce_tile(plan, scratch, &tile, &plan.how.reading, NULL)
    if plan.how.rescues:
        walk_block(plan.problem, plan.operands, &tile, UNSAFE_NORMS)


cdef Status reduce_separably(
    const Problem* problem, const Reduction* how, Operands* operands
) noexcept nogil:
    """The problem has at least two axes, so that there is a pass to pad the last one."""
    cdef Plan plan
    plan_passes(&plan, problem, how, operands)
    return run_tasks(Workload(
        pool_tile, &plan, plan.tiling.tiles, plan.scratch_size, sizeof(State), plan.cost,
        problem.interruptible,
    ))
