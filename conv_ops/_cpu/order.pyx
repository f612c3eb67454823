"""Median and mode pools: choose the cheapest method, and run those that read staged tiles."""

from libc.math cimport INFINITY
from libc.stdint cimport int16_t

from .isa cimport row_kernels
from .items cimport F32, I16, I32, I64, U8, Item, ceil_div, i64, is_real, size_of, write_integer
from .jobs cimport SLACK, Span, Sweep
from .order_jobs cimport (
    BYTE_VALUES, LARGEST_NETWORK, MOST_LANE_TAPS, Histograms, Rank, rank_room,
)
from .order_walk cimport coding_of, encode_keys, rank_by_walking, rank_windows, walking_cycles
from .parallel cimport Workload, reserve, run_tasks
from .problem cimport REDUCE_MODE, Axis, as_planes, reach_of, span_of
from .reducers cimport sum_sweep
from .staging cimport Staged, Staging, Stencil, list_taps, plan_staging, stage
from .tiling cimport (
    BATCH, CHANNEL, SPATIAL, Block, Tiling, View, advance, array_view, image_order, offset_of,
    start_tiling, tile_at, view_at, volume, whole,
)

cdef enum:
    TILE_BYTES = 20 * 1024
    MOST_HISTOGRAM_TAPS = 32767

cdef struct Plan:
    const Problem* problem
    Staging keys, marks
    Tiling tiling
    View result
    bint has_mask, by_histograms
    i64 taps
    # Offsets in the scratch.
    i64 key_buffer, mark_buffer, offsets, room

cdef struct State:
    Staged keys, marks
    bint listed


cdef bint meets_padding(const Problem* problem, const Block* tile) noexcept nogil:
    cdef const Axis* axis
    cdef i64 start
    cdef int number
    for number in range(problem.rank):
        axis = &problem.axes[number]
        start = tile.start[SPATIAL + number] * axis.stride - axis.before
        if start < axis.low or start + reach_of(axis, tile.count[SPATIAL + number]) > axis.high:
            return True
    return False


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
    cdef Stencil stencil = stage(&plan.keys, &state.keys, scratch + plan.key_buffer, &tile)
    cdef bint has_nan = encode_keys(
        problem, scratch + plan.key_buffer, (plan.keys.size - SLACK) // plan.keys.itemsize
    )
    cdef i64 marks = 0
    if has_nan or plan.has_mask or meets_padding(problem, &tile):
        stage(&plan.marks, &state.marks, scratch + plan.mark_buffer, &tile)
        marks = plan.mark_buffer - plan.key_buffer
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
        marks, has_nan, scratch + plan.room,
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
        per_tap = 3 + 0.5 * taps
    else:
        per_tap = 3 if taps <= LARGEST_NETWORK else 5 * size_of(problem.kind)
    if stride > 1 and 2 * problem.channels < lanes:
        per_tap += stride if stride * problem.channels <= 4 else 1.5 * lanes
    return taps * per_tap / min(<double>lanes, windows)


cdef double histogram_cycles(const Problem* problem, double taps) noexcept nogil:
    """Estimate the cycles per window for a dense 2-D median of bytes."""
    cdef double cycles = 10 + 1024.0 / row_kernels().vector_bytes
    cdef const Axis* axis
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
    cdef Block windows = whole(problem, True)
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
            plan.tiling.least[SPATIAL + number] = 4 * overlap
    if not plan.by_histograms:
        plan.tiling.least[CHANNEL] = 2 * lanes
        plan.tiling.least[SPATIAL + problem.rank - 1] = ceil_div(4 * lanes, problem.channels)
        plan.tiling.least[BATCH] = lanes // volume(&windows.count[CHANNEL], problem.rank + 1)
    plan_staging(&plan.keys, &plan.tiling, image_order(problem), TILE_BYTES, cost)


cdef Status rank_staged(Plan* plan, Operands* operands, double cost) noexcept nogil:
    cdef const Problem* problem = plan.problem
    cdef i64 size = size_of(problem.kind), scratch = 0, zeroed, columns
    cdef int last = problem.rank - 1
    cdef int key_kind = U8 if size == 1 else I16 if size == 2 else I32 if size == 4 else I64
    cdef Item one
    one.bits = 0
    write_integer(one.bytes, problem.kind, 1)
    plan.has_mask = operands.second != NULL
    plan.result = array_view(problem, operands.result, True, size)
    plan.keys.problem, plan.keys.itemsize = problem, size
    plan.keys.fill = NULL
    plan.keys.conversion = NULL
    plan.keys.image = array_view(problem, operands.first, False, size)
    choose_tiles(plan, cost)
    # Marks are the mask widened, or with no mask a sum of no taps.
    cdef Sweep marking = sum_sweep(F32 if plan.has_mask else key_kind)
    marking.taps, marking.dst_kind = plan.has_mask, key_kind
    plan.marks = plan.keys
    plan.marks.fill, plan.marks.conversion = one.bytes, &marking
    if plan.has_mask:
        marking.src_kind, plan.marks.image = U8, array_view(problem, operands.second, False, 1)
    reserve(&scratch, sizeof(State))
    plan.key_buffer = reserve(&scratch, plan.keys.size)
    # Cells that a tile leaves unwritten must not look like NaNs, which would slow it.
    zeroed = scratch if is_real(problem.kind) else sizeof(State)
    plan.mark_buffer = reserve(&scratch, plan.keys.size)
    if plan.by_histograms:
        columns = reach_of(&problem.axes[last], plan.tiling.step[SPATIAL + last])
        plan.offsets = plan.room = reserve(&scratch, (columns + 1) * BYTE_VALUES * sizeof(int16_t))
    else:
        plan.offsets = reserve(&scratch, 8 * plan.taps)
        plan.room = reserve(&scratch, rank_room(plan.taps))
    return run_tasks(Workload(
        rank_tile, plan, plan.tiling.tiles, scratch, zeroed, cost, problem.interruptible
    ))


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
    if walking_cycles(&problem) < cycles:
        return rank_by_walking(&problem, operands)
    plan.problem, plan.taps, plan.by_histograms = &problem, <i64>taps, cycles < in_lanes
    return rank_staged(&plan, operands, 10 * cycles * windows)
