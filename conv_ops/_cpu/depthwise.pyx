"""Depthwise convolution and its weight gradient, over tiles of staged windows."""

from libc.stdlib cimport calloc, free

from .isa cimport row_kernels
from .items cimport ceil_div, i64, write_real
from .jobs cimport Depthwise, RowKernel
from .nest cimport Loop, Nest, add_loop, run_nest, start_nest
from .parallel cimport NO_MEMORY, Workload, reserve, run_tasks
from .problem cimport MOST_AXES, Problem
from .staging cimport Staged, Staging, Stencil, list_taps, plan_staging, stage
from .tiling cimport (
    CHANNEL, SPATIAL, Block, Tiling, View, array_view, image_order, order_of,
    start_tiling, tile_at, view_at, volume, whole,
)

cdef enum:
    PLANE_TILE_BYTES = 32 * 1024
    CHANNEL_TILE_BYTES = 288 * 1024
    # A weight gradient is cut into about this many tasks, whatever the number of threads.
    GRADIENT_TASKS = 32

cdef struct Plan:
    Staging staging
    Tiling tiling
    # One item for each window: the result, or the gradient of it.
    View windows
    Depthwise job
    i64[MOST_AXES] weight_strides
    # The dimension that the vector lanes run along, and the spatial axis that the rows do.
    int lane_dim, row_axis
    i64 buffer, offsets, weight_offsets
    # How many tasks share the tiles of the same channels, each with totals of its own.
    i64 shares

cdef struct State:
    Staged staged
    bint listed


cdef void start_plan(Plan* plan, const Correlation* conv, i64 unit) noexcept nogil:
    """Index the weight in units of that many bytes."""
    cdef int axis
    plan.job.kind, plan.job.taps, plan.windows = conv.problem.kind, conv.taps, conv.windows
    plan.job.channel_stride = conv.weights.group // unit
    for axis in range(conv.problem.rank):
        plan.weight_strides[axis] = conv.weights.taps[axis] // unit


cdef Workload plan_tiles(Plan* plan, const Problem* problem, const char* image) noexcept nogil:
    """Tile the windows of `problem`. The caller sets the task."""
    cdef Block windows = whole(problem, True)
    cdef int axis, dims = SPATIAL + problem.rank
    cdef i64 scratch = 0, taps = max(plan.job.taps, 1)
    # Fewer channels than this would leave the widest vectors part empty.
    cdef bint across = problem.channels_last and problem.channels * problem.itemsize >= 64
    cdef double cost = problem.itemsize * (2 + taps / 8.0) * volume(windows.count, dims)
    plan.lane_dim = CHANNEL if across else dims - 1
    while plan.lane_dim > SPATIAL and windows.count[plan.lane_dim] == 1:
        plan.lane_dim -= 1
    plan.row_axis = problem.rank - 1 if across else max(plan.lane_dim - SPATIAL - 1, 0)
    plan.job.run = problem.axes[plan.row_axis].kernel
    plan.staging.problem, plan.staging.itemsize = problem, problem.itemsize
    plan.staging.fill = NULL
    plan.staging.conversion = NULL
    plan.staging.image = array_view(problem, image, False, problem.itemsize)
    start_tiling(&plan.tiling, image_order(problem), windows.count)
    for axis in range(max(problem.rank - 2, 0), problem.rank):
        plan.tiling.least[SPATIAL + axis] = 8
    if problem.channels_last:
        plan.tiling.least[CHANNEL] = 256
    if not across:
        plan.tiling.least[plan.lane_dim] = 64
    plan_staging(
        &plan.staging, &plan.tiling, order_of(b"noc" if across else b"nco", 3, problem.rank),
        CHANNEL_TILE_BYTES if across else PLANE_TILE_BYTES, cost,
    )
    reserve(&scratch, sizeof(State))
    plan.buffer = reserve(&scratch, plan.staging.size)
    plan.offsets, plan.weight_offsets = reserve(&scratch, 8 * taps), reserve(&scratch, 8 * taps)
    return Workload(
        NULL, plan, plan.tiling.tiles, scratch, sizeof(State), cost, problem.interruptible
    )


cdef void list_in_runs(const Plan* plan, const i64* tap_strides, i64* offsets) noexcept nogil:
    """List the taps with those along a span's rows together."""
    cdef Problem swapped = plan.staging.problem[0]
    cdef i64[MOST_AXES] strides
    cdef int axis, source, last = swapped.rank - 1
    for axis in range(swapped.rank):
        source = plan.row_axis if axis == last else last if axis == plan.row_axis else axis
        swapped.axes[axis], strides[axis] = plan.staging.problem.axes[source], tap_strides[source]
    list_taps(&swapped, strides, offsets)


cdef void run_tile(
    const Plan* plan, char* scratch, i64 index, RowKernel kernel, Depthwise job
) noexcept nogil:
    cdef const Problem* problem = plan.staging.problem
    cdef State* state = <State*>scratch
    cdef int dim, lanes = plan.lane_dim, dims = SPATIAL + problem.rank
    cdef Block tile = tile_at(&plan.tiling, index)
    cdef Stencil stencil = stage(&plan.staging, &state.staged, scratch + plan.buffer, &tile)
    cdef View windows = view_at(&plan.windows, tile.start, dims)
    cdef const i64* staged = stencil.windows.strides
    cdef Nest nest
    job.offsets = <i64*>(scratch + plan.offsets)
    job.weight_offsets = <i64*>(scratch + plan.weight_offsets)
    if not state.listed:
        list_in_runs(plan, plan.staging.stencil.tap_strides, <i64*>job.offsets)
        list_in_runs(plan, plan.weight_strides, <i64*>job.weight_offsets)
        state.listed = True
    start_nest(&nest, &windows, &stencil.windows)
    nest.aux = tile.start[CHANNEL]
    for dim in range(dims):
        if dim != lanes:
            add_loop(&nest, tile.count[dim], windows.strides[dim], staged[dim], dim == CHANNEL)
    if nest.depth and nest.loops[nest.depth - 1].aux:
        # The rows of a span share their weights, so they cannot be the channels.
        nest.loops[nest.depth] = Loop(1, 0, 0, 0)
        nest.depth += 1
    nest.lanes = Loop(
        tile.count[lanes], windows.strides[lanes] // problem.itemsize,
        staged[lanes] // problem.itemsize, lanes == CHANNEL,
    )
    run_nest(&nest, kernel, &job)


cdef void weigh_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    run_tile(plan, scratch, index, row_kernels().weigh, plan.job)


cdef Status depthwise_conv(const Correlation* conv) noexcept nogil:
    cdef Plan plan
    start_plan(&plan, conv, 1)
    plan.job.weights = conv.weights.data
    plan.job.bias = conv.bias
    cdef Workload work = plan_tiles(&plan, &conv.problem, conv.image.data)
    work.task = weigh_tile
    return run_tasks(work)


cdef void sum_share(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef i64 tile, share = index % plan.shares
    cdef i64 tiles = plan.tiling.tiles // plan.tiling.parts[CHANNEL]
    cdef Depthwise job = plan.job
    job.totals += share * job.taps * plan.staging.problem.channels
    for tile in range(tiles * share // plan.shares, tiles * (share + 1) // plan.shares):
        run_tile(plan, scratch, index // plan.shares * tiles + tile, row_kernels().sum_taps, job)


cdef Status depthwise_weight_backward(const Correlation* conv) noexcept nogil:
    cdef const Problem* problem = &conv.problem
    cdef Plan plan
    start_plan(&plan, conv, problem.itemsize)
    cdef Workload work = plan_tiles(&plan, problem, conv.image.data)
    cdef i64 item, share, items = problem.channels * plan.job.taps
    cdef i64 parts = plan.tiling.parts[CHANNEL]
    # Number the tiles so that those of the same channels are consecutive.
    plan.tiling.order = order_of(b"cno", 3, problem.rank)
    plan.shares = min(ceil_div(GRADIENT_TASKS, parts), plan.tiling.tiles // parts)
    cdef double* totals = <double*>calloc(plan.shares * items, sizeof(double))
    if totals == NULL:
        return NO_MEMORY
    plan.job.totals, plan.job.dst_end = totals, plan.windows.end
    work.task, work.tasks = sum_share, parts * plan.shares
    cdef Status status = run_tasks(work)
    for item in range(items):
        for share in range(1, plan.shares):
            totals[item] += totals[share * items + item]
        write_real(conv.weights.data + item * problem.itemsize, problem.kind, totals[item])
    free(totals)
    return status
