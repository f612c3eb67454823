"""im2col and col2im on many small planes with stride 1 and as many windows as cells."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from .isa cimport row_kernels
from .items cimport ceil_div, clamp, i64
from .jobs cimport Shifts
from .nest cimport Loop, Nest, arrange_around, nest_over, run_nest
from .parallel cimport Workload, reserve, run_tasks
from .problem cimport CONSTANT, MOST_AXES, Axis, is_padded
from .tiling cimport (
    SPATIAL, Block, Tiling, View, advance, array_view, columns_view, fit_shared_tiles, kernel_of,
    order_of, start_tiling, tile_at, view_at, volume, whole,
)

cdef enum:
    # Each thread builds a mask per tap and vector. Enough planes must share that cost.
    MOST_MASKS = 4096
    LEAST_PLANES = 16
    MOST_TAPS = 64
    TILE_BYTES = 128 * 1024

cdef struct Plan:
    const Problem* problem
    bint folds
    View image, columns
    i64[MOST_AXES] tap_strides
    Tiling tiling
    i64 cells, taps, lanes, vectors
    i64 masks

cdef struct State:
    bint ready
    i64[MOST_TAPS] src_offsets, dst_offsets


cdef bint taps_are_shifts(const Problem* problem) noexcept nogil:
    cdef i64[MOST_AXES] tap_strides
    cdef View columns = columns_view(problem, NULL, tap_strides)
    cdef Block cells = whole(problem, False), taps = kernel_of(problem)
    cdef i64 size = problem.itemsize, tap_count = volume(taps.count, problem.rank)
    cdef bint padded = False
    cdef const Axis* axis
    cdef int number
    for number in range(problem.rank):
        axis = &problem.axes[number]
        if axis.stride > 1 or axis.windows != axis.size or axis.high - axis.low < axis.size:
            return False
        padded |= is_padded(axis)
    return (
        padded and problem.pad_mode == CONSTANT and size <= 8 and size & (size - 1) == 0
        and (problem.channels == 1 or not problem.channels_last)
        and columns.strides[SPATIAL + problem.rank - 1] == size
        and problem.batch * problem.channels >= LEAST_PLANES and tap_count <= MOST_TAPS
        and tap_count * volume(&cells.count[SPATIAL], problem.rank) <= MOST_MASKS * 64 // size
    )


cdef void mark(const Plan* plan, uint64_t* masks, i64 start, i64 stop) noexcept nogil:
    cdef i64 vector = start // plan.lanes, lane = start % plan.lanes, count
    while start < stop:
        count = min(stop - start, plan.lanes - lane)
        masks[vector] |= (~<uint64_t>0 >> (64 - count)) << lane
        start, vector, lane = start + count, vector + 1, 0


cdef i64 mark_tap(const Plan* plan, const i64* tap, uint64_t* masks) noexcept nogil:
    """Mark the cells of the destination that this tap fills, and return the source's offset."""
    cdef int number, last = plan.problem.rank - 1
    cdef i64 shift, offset = 0, row
    cdef const Axis* axis
    cdef Block filled, at
    for number in range(last + 1):
        axis = &plan.problem.axes[number]
        shift = clamp(tap[number] * axis.dilation - axis.before, -axis.size, axis.size)
        shift = -shift if plan.folds else shift
        filled.start[number], filled.count[number] = max(-shift, 0), axis.size - max(shift, -shift)
        offset = offset * axis.size + shift
    at = filled
    while volume(filled.count, last + 1):
        row = 0
        for number in range(last + 1):
            row = row * plan.problem.axes[number].size + at.start[number]
        mark(plan, masks, row, row + filled.count[last])
        if not advance(at.start, &filled, 0, last):
            break
    return offset * plan.problem.itemsize


cdef void list_taps(const Plan* plan, State* state, uint64_t* masks) noexcept nogil:
    cdef Block taps = kernel_of(plan.problem), at = taps
    cdef i64 tap
    cdef int axis
    memset(masks, 0, 8 * plan.taps * plan.vectors)
    for tap in range(plan.taps):
        state.dst_offsets[tap] = 0
        for axis in range(plan.problem.rank):
            state.dst_offsets[tap] += at.start[axis] * plan.tap_strides[axis]
        state.src_offsets[tap] = mark_tap(plan, at.start, masks + tap * plan.vectors)
        state.src_offsets[tap] += state.dst_offsets[tap] if plan.folds else 0
        advance(at.start, &taps, 0, plan.problem.rank)
    state.ready = True


cdef void shift_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef State* state = <State*>scratch
    cdef Block tile = tile_at(&plan.tiling, index)
    cdef View image = view_at(&plan.image, tile.start, SPATIAL)
    cdef View columns = view_at(&plan.columns, tile.start, SPATIAL)
    cdef Shifts job
    cdef Nest nest
    job.itemsize, job.taps, job.fill.bits = plan.problem.itemsize, plan.taps, 0
    job.src_offsets = state.src_offsets
    job.dst_offsets = NULL
    if not plan.folds:
        job.dst_offsets = state.dst_offsets
    job.masks = <uint64_t*>(scratch + plan.masks)
    if not state.ready:
        list_taps(plan, state, <uint64_t*>job.masks)
    if plan.problem.pad_value != NULL:
        memcpy(&job.fill, plan.problem.pad_value, job.itemsize)
    nest_over(
        &nest, &image if plan.folds else &columns, &columns if plan.folds else &image, tile.count,
        SPATIAL, -1
    )
    arrange_around(&nest, Loop(plan.cells, 1, 1, 0))
    run_nest(&nest, row_kernels().shifts, &job)


cdef Status shift_planes(const Problem* problem, Operands* operands, bint folds) noexcept nogil:
    """Run im2col, or with `folds` sum float32 or float64 columns."""
    cdef Block cells = whole(problem, False), taps = kernel_of(problem)
    cdef i64 scratch = 0
    cdef Plan plan
    plan.problem, plan.folds = problem, folds
    plan.image = array_view(
        problem, operands.result if folds else <char*>operands.first, False, problem.itemsize
    )
    plan.columns = columns_view(
        problem, <char*>operands.first if folds else operands.result, plan.tap_strides
    )
    plan.cells = volume(&cells.count[SPATIAL], problem.rank)
    plan.taps = volume(taps.count, problem.rank)
    plan.lanes = row_kernels().vector_bytes // problem.itemsize
    plan.vectors = ceil_div(plan.cells, plan.lanes)
    cdef double cost = plan.columns.end - plan.columns.begin
    start_tiling(&plan.tiling, order_of(problem.layout, 4, 0), cells.count)
    fit_shared_tiles(
        &plan.tiling, <double>TILE_BYTES / (plan.taps * plan.cells * problem.itemsize), cost
    )
    reserve(&scratch, sizeof(State))
    plan.masks = reserve(&scratch, 8 * plan.taps * plan.vectors)
    return run_tasks(Workload(
        shift_tile, &plan, plan.tiling.tiles, scratch, sizeof(bint), cost, problem.interruptible
    ))
