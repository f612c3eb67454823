"""im2col: one strided copy per tile of windows, from the image or from a staged part of it."""

from .items cimport i64
from .nest cimport Nest, add_loop, copy_nest, nest_over
from .parallel cimport Workload, reserve, run_tasks
from .problem cimport MOST_AXES, Axis, is_padded
from .staging cimport Staged, Staging, Stencil, plan_staging, stage
from .tiling cimport (
    CHANNEL, SPATIAL, Block, Tiling, View, array_view, columns_view, order_of, start_tiling, tile_at,
    view_at, whole,
)

cdef enum:
    TILE_BYTES = 24 * 1024

cdef struct Plan:
    Staging staging
    Tiling tiling
    View columns
    i64[MOST_AXES] tap_strides
    bint stages
    # The image's own windows, where it is not staged.
    Stencil in_place
    i64 buffer


cdef void copy_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef const Problem* problem = plan.staging.problem
    cdef int axis, dims = SPATIAL + problem.rank
    cdef Block tile = tile_at(&plan.tiling, index)
    cdef View columns = view_at(&plan.columns, tile.start, dims)
    cdef Stencil stencil
    cdef Nest nest
    if plan.stages:
        stencil = stage(&plan.staging, <Staged*>scratch, scratch + plan.buffer, &tile)
    else:
        stencil = plan.in_place
        stencil.windows = view_at(&stencil.windows, tile.start, dims)
    nest_over(&nest, &columns, &stencil.windows, tile.count, dims, -1)
    for axis in range(problem.rank):
        add_loop(&nest, problem.axes[axis].kernel, plan.tap_strides[axis], stencil.tap_strides[axis], 0)
    copy_nest(&nest, problem.itemsize)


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


cdef Stencil windows_of_image(const Problem* problem, View image) noexcept nogil:
    cdef Stencil stencil
    cdef const Axis* axis
    cdef int number
    for number in range(problem.rank):
        axis = &problem.axes[number]
        image.data -= axis.before * image.strides[SPATIAL + number]
        stencil.tap_strides[number] = image.strides[SPATIAL + number] * min(axis.dilation, axis.size)
        image.strides[SPATIAL + number] *= min(axis.stride, axis.size)
    stencil.windows = image
    return stencil


cdef Status im2col(const Problem* problem, Operands* operands) noexcept nogil:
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
    plan.stages = wanted != stored and cost > 2.0 * (plan.staging.image.end - plan.staging.image.begin)
    if wanted != stored and stored == c"c":
        plan.tiling.least[CHANNEL] = 64 // problem.itemsize
    for axis in range(problem.rank):
        plan.stages |= is_padded(&problem.axes[axis])
    plan_staging(
        &plan.staging, &plan.tiling,
        order_of(b"ocn" if wanted == c"n" else b"noc" if wanted == c"c" else b"nco", 3, problem.rank),
        TILE_BYTES, cost,
    )
    if plan.stages:
        reserve(&scratch, sizeof(Staged))
        plan.buffer = reserve(&scratch, plan.staging.size)
    else:
        plan.in_place = windows_of_image(problem, plan.staging.image)
    return run_tasks(Workload(
        copy_tile, &plan, plan.tiling.tiles, scratch, sizeof(Staged) * plan.stages, cost,
        problem.interruptible,
    ))
