"""Max and min pools with indices: compare the taps of staged windows in row-major order."""

from libc.math cimport INFINITY

from .isa cimport row_kernels
from .items cimport F32, F64, Item, i64, is_real, size_of, write_real
from .jobs cimport Argmax, Sweep
from .nest cimport Loop, Nest, add_loop, arrange_around, run_nest, start_nest
from .parallel cimport Workload, reserve, run_tasks
from .problem cimport MOST_AXES, REDUCE_MIN, Axis, as_planes, most_taps, span_of
from .reducers cimport real_item, sum_sweep
from .staging cimport Staged, Staging, Stencil, list_taps, plan_staging, stage
from .tiling cimport (
    CHANNEL, SPATIAL, Block, Tiling, View, array_view, image_order, start_tiling, tile_at, view_at,
    volume, whole,
)
from .walk cimport NEGATIVE_INDICES, walk_block, walk_everything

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
    i64 buffer, offsets, positions

cdef struct State:
    Staged staged
    bint listed


cdef void list_positions(const Plan* plan, i64* offsets, char* positions) noexcept nogil:
    cdef const Problem* problem = plan.staging.problem
    cdef i64[MOST_AXES] strides
    cdef i64 tap
    cdef int axis
    for axis in range(problem.rank):
        strides[axis] = plan.index_strides[axis] * min(problem.axes[axis].dilation, span_of(&problem.axes[axis]))
    list_taps(problem, strides, offsets)
    for tap in range(plan.job.taps):
        write_real(positions + tap * size_of(plan.job.work), plan.job.work, offsets[tap])
    list_taps(problem, plan.staging.stencil.tap_strides, offsets)


cdef void compare_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef const Problem* problem = plan.staging.problem
    cdef State* state = <State*>scratch
    cdef int dim, dims = SPATIAL + problem.rank
    cdef int lane_dim = CHANNEL if problem.channels > 1 else dims - 1
    cdef Block tile = tile_at(&plan.tiling, index)
    cdef Stencil stencil = stage(&plan.staging, &state.staged, scratch + plan.buffer, &tile)
    cdef View result = view_at(&plan.result, tile.start, dims)
    cdef Argmax job = plan.job
    cdef const Axis* axis
    cdef i64 index_stride
    cdef Loop lanes
    cdef Nest nest
    if not state.listed:
        list_positions(plan, <i64*>(scratch + plan.offsets), scratch + plan.positions)
        state.listed = True
    job.offsets, job.positions = <i64*>(scratch + plan.offsets), scratch + plan.positions
    start_nest(&nest, &result, &stencil.windows)
    for dim in range(dims):
        index_stride = 0
        if dim >= SPATIAL:
            axis = &problem.axes[dim - SPATIAL]
            index_stride = plan.index_strides[dim - SPATIAL]
            nest.aux += (tile.start[dim] * axis.stride - axis.before) * index_stride
            index_stride *= axis.stride if axis.windows > 1 else 0
        if dim == lane_dim:
            lanes = Loop(tile.count[dim], 1, stencil.windows.strides[dim] // size_of(job.work), index_stride)
        else:
            add_loop(&nest, tile.count[dim], result.strides[dim], stencil.windows.strides[dim], index_stride)
    arrange_around(&nest, lanes)
    run_nest(&nest, row_kernels().argmax, &job)
    if job.undecided:
        walk_block(problem, plan.operands, &tile, NEGATIVE_INDICES)


cdef Status pool_with_indices(const Problem* original, Operands* operands) noexcept nogil:
    cdef Problem problem = as_planes(original)
    cdef Block windows = whole(&problem, True)
    cdef bint smallest = problem.reducer == REDUCE_MIN
    cdef double taps = 1, data_taps = 1, farthest = 0, stride = 1, cost
    cdef const Axis* axis
    cdef i64 scratch = 0
    cdef Plan plan
    cdef int number
    for number in range(problem.rank - 1, -1, -1):
        axis = &problem.axes[number]
        taps, data_taps = taps * axis.kernel, data_taps * most_taps(axis)
        farthest += stride * (span_of(axis) + 16.0 * axis.stride * (number == problem.rank - 1))
        plan.index_strides[number], stride = <i64>stride, stride * axis.size
    # Values and relative positions both sit in floating-point lanes, where they must be exact.
    cdef bint narrow = size_of(problem.kind) <= 2 or problem.kind == F32
    cdef int work = F32 if narrow and farthest < 2.0 ** 24 else F64
    axis = &problem.axes[problem.rank - 1]
    if (
        axis.adaptive or farthest >= 2.0 ** 29 or taps > 8 * data_taps or taps > 2.0 ** 16
        or (size_of(problem.kind) == 8 and not is_real(problem.kind))
        or (problem.channels == 1 and axis.windows == 1)
    ):
        return walk_everything(&problem, operands)
    cdef Item fill = real_item(work, INFINITY if smallest else -INFINITY)
    cdef Sweep conversion = sum_sweep(work)
    conversion.src_kind = problem.kind
    plan.operands, plan.result = operands, array_view(&problem, operands.result, True, size_of(problem.kind))
    plan.job = Argmax(
        work, problem.kind, real_item(work, -0.0 if smallest else 0.0), <i64>taps, NULL, NULL,
        operands.result, operands.indices, False, problem.omit_nan,
    )
    plan.staging.problem, plan.staging.itemsize, plan.staging.fill = &problem, size_of(work), fill.bytes
    plan.staging.image = array_view(&problem, operands.first, False, size_of(problem.kind))
    plan.staging.conversion = &conversion if problem.kind != work else NULL
    cost = (20 + 4 * taps) * volume(windows.count, SPATIAL + problem.rank)
    start_tiling(&plan.tiling, image_order(&problem), windows.count)
    plan.tiling.least[CHANNEL], plan.tiling.least[SPATIAL + problem.rank - 1] = 32, 32 // problem.channels
    plan.tiling.least[SPATIAL] = max(plan.tiling.least[SPATIAL], 4)
    plan_staging(&plan.staging, &plan.tiling, image_order(&problem), TILE_BYTES, cost)
    reserve(&scratch, sizeof(State))
    plan.buffer = reserve(&scratch, plan.staging.size)
    plan.offsets = reserve(&scratch, 8 * plan.job.taps)
    plan.positions = reserve(&scratch, 8 * plan.job.taps)
    return run_tasks(Workload(
        compare_tile, &plan, plan.tiling.tiles, scratch, sizeof(State), cost, problem.interruptible
    ))
