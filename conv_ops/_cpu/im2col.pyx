"""im2col: one strided copy per tile of windows, from the image or from a staged part of it."""

from libc.string cimport memset

from .axis_passes cimport Segment, segment_at
from .items cimport floor_div, i64
from .nest cimport Nest, add_loop, copy_nest, nest_over
from .parallel cimport CACHED_BYTES, Workload, reserve, run_tasks
from .problem cimport CONSTANT, MOST_AXES, Axis, is_padded
from .reducers cimport fill_items
from .shifted cimport shift_planes, taps_are_shifts
from .staging cimport Staged, Staging, Stencil, plan_staging, stage
from .tiling cimport (
    CHANNEL, SPATIAL, Block, Tiling, View, array_view, columns_view, kernel_of, order_of,
    start_tiling, tile_at, view_at, whole,
)

cdef enum:
    TILE_BYTES = 32 * 1024
    AHEAD_BYTES = 8 * 1024
    # Cells this large are worth a copy each, so borders need no staging.
    LEAST_UNSTAGED_CELL_BYTES = 64

cdef struct Plan:
    Staging staging
    Tiling tiling
    View columns
    i64[MOST_AXES] tap_strides
    bint padded, stages
    # Whether the columns are just the padded image, and so can take the staged copy themselves.
    bint only_pads
    i64 buffer, ahead


cdef void copy_windows(
    const Plan* plan, const Block* windows, const Stencil* stencil, const Block* taps
) noexcept nogil:
    """Copy some taps of some windows from a stencil that starts at the first of each."""
    cdef const Problem* problem = plan.staging.problem
    cdef int axis, dims = SPATIAL + problem.rank
    cdef View columns = view_at(&plan.columns, windows.start, dims)
    cdef Nest nest
    nest_over(&nest, &columns, &stencil.windows, windows.count, dims, -1)
    nest.aux = plan.ahead
    for axis in range(problem.rank):
        nest.dst += taps.start[axis] * plan.tap_strides[axis]
        add_loop(&nest, taps.count[axis], plan.tap_strides[axis], stencil.tap_strides[axis], 0)
    copy_nest(&nest, problem.itemsize)


cdef void copy_in_place(
    const Plan* plan, const Stencil* padding, Block* windows, Stencil stencil, Block* taps,
    int number
) noexcept nogil:
    """Split axis `number` into runs of windows with the same taps on data, and copy each."""
    cdef const Problem* problem = plan.staging.problem
    if number == problem.rank:
        copy_windows(plan, windows, &stencil, taps)
        return
    cdef const Axis* axis = &problem.axes[number]
    cdef int dim = SPATIAL + number
    cdef i64 start = windows.start[dim], stop = start + windows.count[dim], first
    cdef i64 stride = stencil.windows.strides[dim]
    cdef char* origin = stencil.windows.data
    cdef Segment segment
    stencil.windows.strides[dim] = stride * min(axis.stride, axis.size)
    stencil.tap_strides[number] = stride * min(axis.dilation, axis.size)
    while windows.start[dim] < stop:
        segment = segment_at(axis, windows.start[dim], stop)
        first = segment.first + axis.before - windows.start[dim] * axis.stride
        first = floor_div(first, axis.dilation) if segment.taps else 0
        windows.count[dim] = segment.windows
        if first:
            taps.start[number], taps.count[number] = 0, first
            copy_windows(plan, windows, padding, taps)
        if first + segment.taps < axis.kernel:
            taps.start[number] = first + segment.taps
            taps.count[number] = axis.kernel - first - segment.taps
            copy_windows(plan, windows, padding, taps)
        taps.start[number], taps.count[number] = first, segment.taps
        stencil.windows.data = origin + segment.first * stride
        copy_in_place(plan, padding, windows, stencil, taps, number + 1)
        windows.start[dim] += segment.windows
    windows.start[dim], windows.count[dim] = start, stop - start
    taps.start[number], taps.count[number] = 0, axis.kernel


cdef void copy_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef const Problem* problem = plan.staging.problem
    cdef Block tile = tile_at(&plan.tiling, index), taps = kernel_of(problem)
    cdef Stencil stencil, padding
    cdef View columns
    cdef i64 cell = tile.count[CHANNEL] * problem.itemsize
    if plan.only_pads:
        columns = view_at(&plan.columns, tile.start, SPATIAL + problem.rank)
        stage(&plan.staging, <Staged*>scratch, columns.data, &tile)
        return
    if plan.stages:
        stencil = stage(&plan.staging, <Staged*>scratch, scratch + plan.buffer, &tile)
        copy_windows(plan, &tile, &stencil, &taps)
        return
    if plan.padded:
        fill_items(scratch + plan.buffer, cell, problem.pad_value, problem.itemsize)
        memset(&padding, 0, sizeof(padding))
        padding.windows.data = scratch + plan.buffer
        padding.windows.begin = padding.windows.data
        padding.windows.end = padding.windows.data + cell
        padding.windows.strides[CHANNEL] = problem.itemsize
    stencil.windows = view_at(&plan.staging.image, tile.start, SPATIAL)
    copy_in_place(plan, &padding, &tile, stencil, &taps, 0)


cdef char innermost_group(const Problem* problem, const char* groups, int length) noexcept nogil:
    """Return which of n, c and o is contiguous. Taps count as o: both run along the image."""
    cdef char group
    cdef int place
    for place in range(length - 1, -1, -1):
        group = groups[place]
        if group != c"n" and group != c"c":
            return c"o"
        if (problem.batch if group == c"n" else problem.channels) > 1:
            return group
    return c"o"


cdef Status im2col(const Problem* problem, Operands* operands) noexcept nogil:
    if taps_are_shifts(problem):
        return shift_planes(problem, operands, False)
    cdef Block windows = whole(problem, True)
    cdef char wanted = innermost_group(problem, problem.layout, 4)
    cdef char stored = innermost_group(problem, b"noc" if problem.channels_last else b"nco", 3)
    cdef i64 scratch = 0
    cdef Plan plan
    cdef int axis
    plan.columns = columns_view(problem, operands.result, plan.tap_strides)
    cdef double cost = plan.columns.end - plan.columns.begin
    plan.staging.problem = problem
    plan.staging.conversion = NULL
    plan.staging.image = array_view(problem, operands.first, False, problem.itemsize)
    plan.staging.itemsize, plan.staging.fill = problem.itemsize, problem.pad_value
    start_tiling(&plan.tiling, order_of(problem.layout, 4, problem.rank), windows.count)
    # Staging transposes each cell once, where the copy would do so once per tap.
    plan.stages = (
        wanted != stored and cost > 2.0 * (plan.staging.image.end - plan.staging.image.begin)
    )
    if wanted != stored and stored == c"c":
        plan.tiling.least[CHANNEL] = 64 // problem.itemsize
    plan.padded, plan.only_pads = False, problem.pad_mode != CONSTANT and wanted == stored
    for axis in range(problem.rank):
        plan.only_pads &= problem.axes[axis].kernel == problem.axes[axis].stride == 1
        plan.padded |= is_padded(&problem.axes[axis])
    plan.stages |= plan.padded and not (
        wanted == stored == c"c" and problem.pad_mode == CONSTANT
        and problem.channels * problem.itemsize >= LEAST_UNSTAGED_CELL_BYTES
    )
    plan.stages &= not plan.only_pads
    cdef const char* groups = b"ocn" if wanted == c"n" else b"noc" if wanted == c"c" else b"nco"
    plan_staging(
        &plan.staging, &plan.tiling, order_of(groups, 3, problem.rank),
        TILE_BYTES if plan.stages else 8 * TILE_BYTES, cost,
    )
    if plan.only_pads:
        plan.staging.stencil.windows.strides = plan.columns.strides
    plan.ahead = AHEAD_BYTES if cost > CACHED_BYTES else 0
    reserve(&scratch, sizeof(Staged))
    plan.buffer = reserve(
        &scratch, plan.staging.size if plan.stages else plan.tiling.step[CHANNEL] * problem.itemsize
    )
    return run_tasks(Workload(
        copy_tile, &plan, plan.tiling.tiles, scratch, sizeof(Staged), cost,
        problem.interruptible,
    ))
