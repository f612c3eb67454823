"""Max and min pools with indices: choose a method, or compare a row of windows tap by tap."""

from libc.math cimport INFINITY

from .gradient_jobs cimport MOST_PLANE_CELLS
from .isa cimport row_kernels
from .items cimport F32, F64, Item, i64, is_real, size_of, write_real
from .jobs cimport SLACK, Argmax, Sweep
from .nest cimport Loop, Nest, add_loop, arrange_around, run_nest, start_nest
from .parallel cimport Workload, reserve, run_tasks
from .problem cimport (
    MOST_AXES, REDUCE_MIN, Axis, as_planes, data_taps, is_padded, most_taps, span_of,
)
from .reducers cimport real_item, sum_sweep
from .staging cimport Staged, Staging, list_taps, plan_staging, stage
from .tiling cimport (
    BATCH, SPATIAL, Block, Tiling, View, array_view, image_order, kernel_of, start_tiling, tile_at,
    view_at, volume, whole,
)
from .walk cimport NEGATIVE_INDICES, walk_block, walk_everything
from .window_argmax cimport argmax_by_windows

cdef enum:
    TILE_BYTES = 24 * 1024

cdef struct Plan:
    const Operands* operands
    Staging staging
    Tiling tiling
    View result
    Argmax job
    # Each axis's stride in flat indices.
    i64[MOST_AXES] index_strides
    # Whether the image needs neither padding nor converting.
    bint in_place
    i64 buffer, staged_offsets, image_offsets, positions

cdef struct State:
    Staged staged
    bint listed


cdef void list_positions(const Plan* plan, char* scratch) noexcept nogil:
    """List each tap's flat position in a window, and its offset in the image and the buffer."""
    cdef const Problem* problem = plan.staging.problem
    cdef i64* offsets = <i64*>(scratch + plan.image_offsets)
    cdef i64[MOST_AXES] strides
    cdef i64 tap, size = size_of(plan.job.work)
    cdef int axis
    for axis in range(problem.rank):
        strides[axis] = min(problem.axes[axis].dilation, span_of(&problem.axes[axis]))
        strides[axis] *= plan.index_strides[axis]
    list_taps(problem, strides, offsets)
    for tap in range(plan.job.taps):
        write_real(scratch + plan.positions + tap * size, plan.job.work, offsets[tap])
        offsets[tap] *= size
    list_taps(problem, plan.staging.stencil.tap_strides, <i64*>(scratch + plan.staged_offsets))


cdef bint view_in_place(const Plan* plan, const Block* tile, i64 reach, View* view) noexcept nogil:
    """View a tile's windows in the image, and return whether loads would stay within it."""
    cdef const Axis* axis
    cdef int dim
    view[0] = view_at(&plan.staging.image, tile.start, SPATIAL)
    reach += (tile.count[BATCH] - 1) * view.strides[BATCH]
    for dim in range(SPATIAL, plan.tiling.order.dims):
        axis = &plan.staging.problem.axes[dim - SPATIAL]
        view.data += (tile.start[dim] * axis.stride - axis.before) * view.strides[dim]
        view.strides[dim] *= axis.stride if axis.windows > 1 else 1
        reach += (tile.count[dim] - 1) * view.strides[dim]
    return reach + SLACK <= view.end - view.data


cdef void compare_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef const Problem* problem = plan.staging.problem
    cdef State* state = <State*>scratch
    cdef int dim, dims = SPATIAL + problem.rank
    cdef Block tile = tile_at(&plan.tiling, index)
    cdef View windows
    cdef View result = view_at(&plan.result, tile.start, dims)
    cdef Argmax job = plan.job
    cdef const Axis* axis
    cdef i64 step, index_stride
    cdef Loop lanes
    cdef Nest nest
    if not state.listed:
        list_positions(plan, scratch)
        state.listed = True
    job.offsets, job.positions = <i64*>(scratch + plan.image_offsets), scratch + plan.positions
    if not (plan.in_place and view_in_place(plan, &tile, job.offsets[job.taps - 1], &windows)):
        windows = stage(&plan.staging, &state.staged, scratch + plan.buffer, &tile).windows
        job.offsets = <i64*>(scratch + plan.staged_offsets)
    start_nest(&nest, &result, &windows)
    for dim in range(dims):
        step, index_stride = windows.strides[dim], 0
        if dim >= SPATIAL:
            axis = &problem.axes[dim - SPATIAL]
            index_stride = plan.index_strides[dim - SPATIAL]
            nest.aux += (tile.start[dim] * axis.stride - axis.before) * index_stride
            index_stride *= axis.stride if axis.windows > 1 else 0
        if dim == dims - 1:
            lanes = Loop(tile.count[dim], 1, step // size_of(job.work), index_stride)
        else:
            add_loop(&nest, tile.count[dim], result.strides[dim], step, index_stride)
    arrange_around(&nest, lanes)
    run_nest(&nest, row_kernels().argmax, &job)
    if job.undecided:
        walk_block(problem, plan.operands, &tile, NEGATIVE_INDICES)


cdef Status argmax_by_taps(const Problem* problem, Operands* operands, int work) noexcept nogil:
    cdef Block windows = whole(problem, True), kernel = kernel_of(problem)
    cdef bint smallest = problem.reducer == REDUCE_MIN
    cdef i64 taps = volume(kernel.count, problem.rank), stride = 1, scratch = 0
    cdef Plan plan
    cdef int number
    plan.in_place = problem.kind == work
    for number in range(problem.rank - 1, -1, -1):
        plan.index_strides[number], stride = stride, stride * problem.axes[number].size
        plan.in_place &= not is_padded(&problem.axes[number])
    cdef Item fill = real_item(work, INFINITY if smallest else -INFINITY)
    cdef Sweep conversion = sum_sweep(work)
    conversion.src_kind = problem.kind
    plan.operands = operands
    plan.result = array_view(problem, operands.result, True, size_of(problem.kind))
    plan.job = Argmax(
        work, problem.kind, real_item(work, -0.0 if smallest else 0.0), taps, NULL, NULL,
        operands.result, operands.indices, False, problem.omit_nan,
    )
    plan.staging.problem, plan.staging.itemsize = problem, size_of(work)
    plan.staging.fill = fill.bytes
    plan.staging.image = array_view(problem, operands.first, False, size_of(problem.kind))
    plan.staging.conversion = &conversion if problem.kind != work else NULL
    cdef double cost = (20.0 + 4 * taps) * volume(windows.count, SPATIAL + problem.rank)
    start_tiling(&plan.tiling, image_order(problem), windows.count)
    plan.tiling.least[SPATIAL + problem.rank - 1] = 32
    plan.tiling.least[SPATIAL] = max(plan.tiling.least[SPATIAL], 4)
    plan_staging(&plan.staging, &plan.tiling, image_order(problem), TILE_BYTES, cost)
    reserve(&scratch, sizeof(State))
    plan.buffer = reserve(&scratch, plan.staging.size)
    plan.staged_offsets = reserve(&scratch, 8 * taps)
    plan.image_offsets = reserve(&scratch, 8 * taps)
    plan.positions = reserve(&scratch, 8 * plan.job.taps)
    return run_tasks(Workload(
        compare_tile, &plan, plan.tiling.tiles, scratch, sizeof(State), cost, problem.interruptible
    ))


cdef inline bint is_whole(const Axis* axis) noexcept nogil:
    return axis.windows == 1 and data_taps(axis, 0).count == axis.size > 0


cdef Problem with_plain_axes(const Problem* original) noexcept nogil:
    """Fix even adaptive axes and merge global ones, which leaves flat indices the same."""
    cdef Problem problem = as_planes(original)
    cdef Axis* axes = problem.axes
    cdef i64 size
    cdef int number
    for number in range(problem.rank):
        if axes[number].adaptive and axes[number].size % axes[number].windows == 0:
            axes[number].kernel = axes[number].stride = axes[number].size // axes[number].windows
            axes[number].adaptive = False
    while number and is_whole(&axes[number]) and is_whole(&axes[number - 1]):
        size, number = axes[number].size * axes[number - 1].size, number - 1
        axes[number], problem.rank = Axis(size, 1, size, size, 1, 0, 0, 0, size, False), number + 1
    return problem


cdef Status pool_with_indices(const Problem* original, Operands* operands) noexcept nogil:
    cdef Problem problem = with_plain_axes(original)
    cdef const Axis* columns = &problem.axes[problem.rank - 1]
    cdef double taps = 1, on_data = 1, farthest = 16.0 * columns.stride * (columns.windows > 1)
    cdef double stride = 1
    cdef bint adaptive = False
    cdef const Axis* axis
    cdef int number
    for number in range(problem.rank - 1, -1, -1):
        axis = &problem.axes[number]
        taps, on_data = taps * axis.kernel, on_data * most_taps(axis)
        farthest += stride * (most_taps(axis) if axis.adaptive else span_of(axis))
        stride, adaptive = stride * axis.size, adaptive or axis.adaptive
    # Values and relative positions both sit in floating-point lanes, where they must be exact.
    cdef bint narrow = size_of(problem.kind) <= 2 or problem.kind == F32
    cdef int work = F32 if narrow and farthest + 16 < 2.0 ** 24 else F64
    if (
        farthest >= 2.0 ** 29 or columns.size > MOST_PLANE_CELLS
        or (size_of(problem.kind) == 8 and not is_real(problem.kind))
    ):
        return walk_everything(&problem, operands)
    if (
        problem.channels != 1 or adaptive or taps > 8 * on_data or taps > 2.0 ** 16
        or columns.windows == 1 or (columns.stride > 4 and columns.dilation == 1 < columns.kernel)
    ):
        return argmax_by_windows(&problem, operands, work)
    return argmax_by_taps(&problem, operands, work)
