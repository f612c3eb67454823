"""Median and mode pools: choose the cheapest method, and run those that use vectors."""

from libc.math cimport INFINITY
from libc.stdint cimport int16_t

from .isa cimport row_kernels
from .items cimport F32, I16, I32, I64, U8, Item, ceil_div, i64, size_of, write_integer
from .jobs cimport Span, Sweep
from .order_jobs cimport BYTE_VALUES, LARGEST_NETWORK, MOST_LANE_TAPS, Histograms, Rank, rank_room
from .order_walk cimport coding_of, rank_by_walking, rank_windows, walking_cycles
from .parallel cimport DONE, Workload, reserve, run_tasks
from .problem cimport REDUCE_MODE, Axis, Range, as_planes, reach_of, span_of, unpadded_windows
from .reducers cimport sum_sweep
from .staging cimport Staged, Staging, Stencil, list_taps, plan_staging, stage, stencil_in_image
from .tiling cimport (
    BATCH, CHANNEL, SPATIAL, Block, Tiling, View, advance, array_view, fit_shared_tiles,
    image_order, offset_of, start_tiling, tile_at, view_at, volume, whole,
)
from .votes cimport mode_by_votes

cdef enum:
    STAGED_TILE_BYTES = 16 * 1024
    DIRECT_TILE_BYTES = 128 * 1024
    MOST_HISTOGRAM_TAPS = 32767

cdef struct Plan:
    const Problem* problem
    const Operands* operands
    bint by_histograms
    i64 taps
    # The estimate for one window.
    double cycles
    # The windows to do now. Unless they are staged, the kernels read the image itself.
    Block block
    bint is_staged
    Staging items, marks
    Tiling tiling
    View result
    # Offsets in the scratch.
    i64 item_buffer, mark_buffer, offsets, room

cdef struct State:
    Staged items, marks
    bint listed


cdef bint needs_marks(const Plan* plan, const Block* windows) noexcept nogil:
    cdef Range inner
    cdef int dim
    for dim in range(SPATIAL, SPATIAL + plan.problem.rank):
        inner = unpadded_windows(&plan.problem.axes[dim - SPATIAL])
        if windows.start[dim] < inner.start or windows.start[dim] + windows.count[dim] > inner.stop:
            return True
    return plan.operands.second != NULL


cdef void slide_histograms(
    const Plan* plan, char* scratch, const Block* tile, const Stencil* stencil, i64 marks
) noexcept nogil:
    cdef const Problem* problem = plan.problem
    cdef int across = SPATIAL + problem.rank - 1, down = across - 1
    cdef Histograms job = Histograms(
        coding_of(problem), problem.axes[down - SPATIAL].kernel,
        problem.axes[across - SPATIAL].kernel, marks, <int16_t*>(scratch + plan.room),
    )
    cdef const View* keys = &stencil.windows
    cdef View result = view_at(&plan.result, tile.start, across + 1)
    cdef Block at = tile[0]
    cdef Span span
    span.rows, span.width = tile.count[down], tile.count[across]
    span.dst_row, span.dst_step = result.strides[down], result.strides[across]
    span.src_row = stencil.tap_strides[down - SPATIAL]
    span.src_step = stencil.tap_strides[across - SPATIAL]
    while True:
        span.dst = plan.result.data + offset_of(&result, at.start, across + 1)
        span.src = keys.data + offset_of(keys, at.start, down) - offset_of(keys, tile.start, down)
        row_kernels().histograms(&span, &job)
        if not advance(at.start, tile, BATCH, down):
            return


cdef void rank_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef const Problem* problem = plan.problem
    cdef State* state = <State*>scratch
    cdef i64* offsets = <i64*>(scratch + plan.offsets)
    cdef Block tile = tile_at(&plan.tiling, index)
    cdef Stencil stencil
    cdef i64 marks = 0
    cdef int dim
    for dim in range(plan.tiling.order.dims):
        tile.start[dim] += plan.block.start[dim]
    if not plan.is_staged:
        stencil = stencil_in_image(problem, &plan.items.image, &tile)
    else:
        stencil = stage(&plan.items, &state.items, scratch + plan.item_buffer, &tile)
        if needs_marks(plan, &tile):
            stage(&plan.marks, &state.marks, scratch + plan.mark_buffer, &tile)
            marks = plan.mark_buffer - plan.item_buffer
            stencil.windows.end += marks
    if plan.by_histograms:
        slide_histograms(plan, scratch, &tile, &stencil, marks)
        return
    if not state.listed:
        list_taps(problem, stencil.tap_strides, offsets)
        state.listed = True
    cdef View result = view_at(&plan.result, tile.start, plan.tiling.order.dims)
    cdef Rank job = Rank(
        coding_of(problem), problem.reducer == REDUCE_MODE, problem.omit_nan, plan.taps, offsets,
        marks, False, scratch + plan.room,
    )
    rank_windows(&job, &result, &stencil.windows, tile.count, plan.tiling.order.dims)


cdef inline i64 lanes_for(const Problem* problem) noexcept nogil:
    return row_kernels().vector_bytes // size_of(problem.kind)


cdef double lane_cycles(const Problem* problem, double taps, double windows) noexcept nogil:
    """Estimate the cycles per window with one window in each lane."""
    cdef i64 lanes = lanes_for(problem), stride = problem.axes[problem.rank - 1].stride
    cdef double per_tap
    if taps > MOST_LANE_TAPS:
        return INFINITY
    if problem.reducer == REDUCE_MODE:
        per_tap = 3 + 0.7 * taps
    else:
        per_tap = 2 if taps <= LARGEST_NETWORK else 6 * size_of(problem.kind)
    if stride > 1 and 2 * problem.channels < lanes:
        per_tap += stride if stride * problem.channels <= 4 else 1.5 * lanes
    return taps * per_tap / min(<double>lanes, windows)


cdef double histogram_cycles(const Problem* problem, double taps) noexcept nogil:
    """Estimate the cycles per window for a dense 2-D median of bytes."""
    cdef double cycles = 20 + 1500.0 / row_kernels().vector_bytes
    cdef const Axis* axis = &problem.axes[0]
    cdef int number
    if problem.reducer == REDUCE_MODE or size_of(problem.kind) > 1 or problem.rank < 2:
        return INFINITY
    for number in range(problem.rank - 2, problem.rank):
        axis = &problem.axes[number]
        if axis.stride > 1 or axis.dilation > 1 or axis.kernel == 1:
            return INFINITY
        cycles *= <double>reach_of(axis, axis.windows) / axis.windows
    if taps > min(<double>MOST_HISTOGRAM_TAPS, <double>axis.kernel * (axis - 1).kernel):
        return INFINITY
    return cycles


cdef void choose_tiles(Plan* plan, double cost) noexcept nogil:
    cdef const Problem* problem = plan.problem
    cdef Block windows = plan.block
    cdef i64 lanes = lanes_for(problem), overlap
    cdef const Axis* axis
    cdef int number
    start_tiling(&plan.tiling, image_order(problem), windows.count)
    for number in range(problem.rank):
        axis = &problem.axes[number]
        overlap = min(span_of(axis) // axis.stride, axis.kernel) - 1
        if plan.by_histograms and overlap > 0:
            plan.tiling.least[SPATIAL + number] = max(8 * overlap, 128)
        elif number >= problem.rank - 3:
            plan.tiling.least[SPATIAL + number] = 4 * overlap if plan.is_staged else 12 * overlap
    if not plan.by_histograms:
        plan.tiling.least[CHANNEL] = 2 * lanes
        plan.tiling.least[SPATIAL + problem.rank - 1] = ceil_div(4 * lanes, problem.channels)
        plan.tiling.least[BATCH] = lanes // volume(&windows.count[CHANNEL], problem.rank + 1)
    if plan.is_staged:
        plan_staging(&plan.items, &plan.tiling, image_order(problem), STAGED_TILE_BYTES, cost)
    else:
        plan.items.size = 0
        fit_shared_tiles(&plan.tiling, DIRECT_TILE_BYTES // plan.items.itemsize, cost)


cdef Status rank_block(Plan* plan, const Block* block) noexcept nogil:
    cdef const Problem* problem = plan.problem
    cdef i64 size = size_of(problem.kind), scratch = 0, columns
    cdef int last = problem.rank - 1
    cdef int key_kind = U8 if size == 1 else I16 if size == 2 else I32 if size == 4 else I64
    cdef double cost = (8 * plan.cycles + 2 * size) * volume(block.count, SPATIAL + problem.rank)
    cdef bint has_mask = plan.operands.second != NULL
    if not cost:
        return DONE
    plan.block, plan.is_staged = block[0], needs_marks(plan, block)
    plan.result = array_view(problem, plan.operands.result, True, size)
    plan.items.problem, plan.items.itemsize = problem, size
    plan.items.fill = NULL
    plan.items.conversion = NULL
    plan.items.image = array_view(problem, plan.operands.first, False, size)
    choose_tiles(plan, cost)
    # Marks are the mask widened, or with no mask a sum of no taps.
    cdef Sweep marking = sum_sweep(F32 if has_mask else key_kind)
    cdef Item one
    write_integer(one.bytes, key_kind, 1)
    marking.taps, marking.dst_kind = has_mask, key_kind
    plan.marks = plan.items
    plan.marks.fill, plan.marks.conversion = one.bytes, &marking
    if has_mask:
        marking.src_kind, plan.marks.image = U8, array_view(problem, plan.operands.second, False, 1)
    reserve(&scratch, sizeof(State))
    plan.item_buffer = reserve(&scratch, plan.items.size)
    plan.mark_buffer = reserve(&scratch, plan.items.size)
    if plan.by_histograms:
        columns = reach_of(&problem.axes[last], plan.tiling.step[SPATIAL + last])
        plan.offsets = plan.room = reserve(&scratch, (columns + 1) * BYTE_VALUES * sizeof(int16_t))
    else:
        plan.offsets = reserve(&scratch, 8 * plan.taps)
        plan.room = reserve(&scratch, rank_room(plan.taps))
    return run_tasks(Workload(
        rank_tile, plan, plan.tiling.tiles, scratch, sizeof(State), cost, problem.interruptible
    ))


cdef bint find_interior(const Plan* plan, Block* block) noexcept nogil:
    """Narrow `block` to windows with no padding, and return whether most of it is left."""
    cdef const Problem* problem = plan.problem
    cdef double windows = volume(block.count, SPATIAL + problem.rank)
    cdef const Axis* axis
    cdef Range inner
    cdef i64 margin
    cdef int number
    for number in range(problem.rank):
        axis = &problem.axes[number]
        inner = unpadded_windows(axis)
        # A border across the lanes should fill a vector.
        margin = ceil_div(lanes_for(problem), problem.channels) if number == problem.rank - 1 else 0
        if inner.start > 0:
            inner.start = max(inner.start, margin)
        if inner.stop < axis.windows:
            inner.stop = min(inner.stop, axis.windows - margin)
        block.start[SPATIAL + number] = inner.start
        block.count[SPATIAL + number] = max(inner.stop - inner.start, 0)
    return 2 * volume(block.count, SPATIAL + problem.rank) > windows


cdef Status rank_in_parts(Plan* plan) noexcept nogil:
    """Do the borders apart, so that the rest needs no staging."""
    cdef Block rest = whole(plan.problem, True), inner = rest, border
    cdef Status status = DONE
    cdef int dim, side
    if plan.by_histograms or plan.operands.second != NULL or not find_interior(plan, &inner):
        return rank_block(plan, &rest)
    for dim in range(SPATIAL, SPATIAL + plan.problem.rank):
        for side in range(2):
            border = rest
            border.start[dim] = inner.start[dim] + inner.count[dim] if side else 0
            border.count[dim] = rest.count[dim] - border.start[dim] if side else inner.start[dim]
            status = rank_block(plan, &border)
            if status != DONE:
                return status
        rest.start[dim], rest.count[dim] = inner.start[dim], inner.count[dim]
    return rank_block(plan, &rest)


cdef Status order_pool(const Problem* original, Operands* operands) noexcept nogil:
    cdef Problem problem = as_planes(original)
    cdef Block block = whole(&problem, True)
    cdef double taps = 1, windows = volume(block.count, SPATIAL + problem.rank)
    cdef Plan plan
    cdef int axis
    for axis in range(problem.rank):
        taps *= problem.axes[axis].kernel
    cdef double in_lanes = lane_cycles(&problem, taps, windows)
    cdef double cycles = min(in_lanes, histogram_cycles(&problem, taps))
    cdef double walking = walking_cycles(&problem)
    cdef Status status
    if problem.reducer == REDUCE_MODE and mode_by_votes(
        &problem, operands, min(walking, cycles), &status
    ):
        return status
    if walking < cycles:
        return rank_by_walking(&problem, operands)
    plan.problem, plan.taps, plan.by_histograms = &problem, <i64>taps, cycles < in_lanes
    plan.operands, plan.cycles = operands, cycles
    return rank_in_parts(&plan)
