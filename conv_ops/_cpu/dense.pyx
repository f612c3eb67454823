"""Dense and grouped convolution, as matrix products on small packed parts of the operands.

The vector lanes run along whatever is contiguous in the result. With channels first that is the
windows, so their cells are packed. With channels last it is the filters, so the weights are.
"""

from .dense_tiles cimport (
    DenseTiles, list_evenly, list_terms, list_windows, packed_view, pitch_of, plan_dense_tiles,
    read_chunk,
)
from .isa cimport row_kernels
from .items cimport ceil_div, i64
from .jobs cimport SLACK, Span, Sweep
from .nest cimport Nest, add_loop, copy_nest, nest_over, start_nest, sweep_nest
from .parallel cimport Workload, is_interrupted, reserve, run_tasks, thread_count
from .problem cimport MOST_AXES, Axis, reach_of
from .product_jobs cimport DESTINATION, LANE_BIAS, NOTHING, ROW_BIAS, Product
from .reducers cimport sum_sweep
from .staging cimport Stencil
from .tiling cimport BATCH, CHANNEL, SPATIAL, Block, View, tile_at, view_at, volume

cdef enum:
    WINDOWS = 576
    MOST_FILTERS = 256
    LEAST_FILTERS = 32

cdef struct Plan:
    DenseTiles tiles
    # A task takes one tile, for this many filters of one group.
    i64 filters, parts
    # Whether the first axis's taps are the same packed rows, shifted.
    bint shifts_rows
    # Bytes between the rows of `packed`, and of `sums` if a tile's windows are not adjacent.
    i64 pitch, sums_pitch
    # Offsets in the scratch.
    i64 packed, sums, dst_rows, a_rows, a_terms, b_terms

# One task's share of the operands. `windows` has its filters, and `cells` a chunk's channels.
cdef struct Task:
    Block windows, cells
    View result
    const char* weights
    Span span
    Product job


cdef void pack_cells(const Plan* plan, char* scratch, Task* task) noexcept nogil:
    """Make each tap of each channel one row, of what it reads in each window."""
    cdef const Correlation* conv = plan.tiles.conv
    cdef const Axis* axes = &conv.problem.axes[0]
    cdef Stencil stencil = read_chunk(&plan.tiles, scratch, &task.cells)
    cdef Block rows = task.cells
    cdef i64[MOST_AXES] tap_strides
    cdef i64 stride = plan.pitch
    cdef int axis
    cdef Nest nest
    for axis in range(conv.problem.rank - 1, plan.shifts_rows - 1, -1):
        tap_strides[axis], stride = stride, stride * axes[axis].kernel
    cdef View packed = packed_view(
        &plan.tiles, scratch + plan.packed, &rows, conv.problem.itemsize, stride
    )
    if plan.shifts_rows:
        rows.count[SPATIAL] = reach_of(&axes[0], rows.count[SPATIAL])
        tap_strides[0] = axes[0].dilation * packed.strides[SPATIAL]
    nest_over(&nest, &packed, &stencil.windows, rows.count, SPATIAL + conv.problem.rank, -1)
    for axis in range(plan.shifts_rows, conv.problem.rank):
        add_loop(&nest, axes[axis].kernel, tap_strides[axis], stencil.tap_strides[axis], 0)
    copy_nest(&nest, conv.problem.itemsize)
    task.span.src = task.weights
    if task.job.addend != DESTINATION:
        list_terms(&plan.tiles, tap_strides, rows.count[CHANNEL], stride, <i64*>task.job.b_terms)
        list_terms(
            &plan.tiles, conv.weights.taps, rows.count[CHANNEL], conv.weights.depth,
            <i64*>task.job.a_terms,
        )


cdef void pack_weights(const Plan* plan, char* scratch, Task* task) noexcept nogil:
    """Make each tap of each channel one row, of its weight in each filter."""
    cdef const Correlation* conv = plan.tiles.conv
    cdef Stencil stencil = read_chunk(&plan.tiles, scratch, &task.cells)
    cdef i64 size = conv.problem.itemsize, stride = plan.pitch, channels = task.cells.count[CHANNEL]
    cdef int axis
    cdef Nest nest
    start_nest(&nest, &task.result, &task.result)
    nest.dst, nest.src = scratch + plan.packed, task.weights
    nest.begin, nest.end = conv.weights.begin, conv.weights.end
    add_loop(&nest, task.span.width, size, conv.weights.filter, 0)
    for axis in range(conv.problem.rank - 1, -1, -1):
        add_loop(&nest, conv.problem.axes[axis].kernel, stride, conv.weights.taps[axis], 0)
        stride *= conv.problem.axes[axis].kernel
    add_loop(&nest, channels, stride, conv.weights.depth, 0)
    copy_nest(&nest, size)
    task.span.src = stencil.windows.data
    if task.job.addend != DESTINATION:
        list_windows(&plan.tiles, &task.cells, &stencil.windows, <i64*>task.job.a_rows)
        list_terms(
            &plan.tiles, stencil.tap_strides, channels, stencil.windows.strides[CHANNEL],
            <i64*>task.job.a_terms,
        )
        list_evenly(<char*>task.job.b_terms, channels * conv.taps, plan.pitch)


cdef void sum_chunks(const Plan* plan, char* scratch, Task* task, i64 group) noexcept nogil:
    cdef const DenseTiles* tiles = &plan.tiles
    cdef i64 done = 0
    while done < (tiles.depth if tiles.conv.taps else 1) and not is_interrupted():
        task.cells.start[CHANNEL] = group * tiles.depth + done
        task.cells.count[CHANNEL] = min(tiles.chunk, tiles.depth - done)
        task.job.terms = task.cells.count[CHANNEL] * tiles.conv.taps
        if task.job.terms and tiles.conv.problem.channels_last:
            pack_weights(plan, scratch, task)
        elif task.job.terms:
            pack_cells(plan, scratch, task)
        row_kernels().multiply(&task.span, &task.job)
        task.job.addend, done = DESTINATION, done + tiles.chunk
        task.weights += tiles.chunk * tiles.conv.weights.depth


cdef void convolve_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef const DenseTiles* tiles = &plan.tiles
    cdef const Correlation* conv = tiles.conv
    cdef int dims = SPATIAL + conv.problem.rank
    cdef i64 first = index % plan.parts * plan.filters, size = conv.problem.itemsize
    cdef i64 group = index // plan.parts % conv.problem.groups
    cdef i64 filters = min(plan.filters, tiles.filters - first)
    cdef Task task
    cdef View sums
    cdef Sweep moving
    cdef Nest nest
    task.windows = task.cells = tile_at(&tiles.tiling, index // plan.parts // conv.problem.groups)
    task.span.rows = task.span.width = volume(task.windows.count, dims)
    task.windows.start[CHANNEL] = group * tiles.filters + first
    task.windows.count[CHANNEL] = filters
    sums = task.result = view_at(&conv.windows, task.windows.start, dims)
    task.weights = conv.weights.data + group * conv.weights.group + first * conv.weights.filter
    task.job = Product(
        conv.problem.kind, 0, <i64*>(scratch + plan.dst_rows), <i64*>(scratch + plan.a_rows),
        <i64*>(scratch + plan.a_terms), <i64*>(scratch + plan.b_terms), scratch + plan.packed,
        NOTHING, NULL,
    )
    if conv.bias != NULL:
        task.job.addend = LANE_BIAS if conv.problem.channels_last else ROW_BIAS
        task.job.bias = conv.bias + task.windows.start[CHANNEL] * size
    if plan.sums_pitch:
        sums = packed_view(tiles, scratch + plan.sums, &task.windows, size, plan.sums_pitch)
    if conv.problem.channels_last:
        task.span.width = filters
        list_windows(tiles, &task.windows, &sums, <i64*>task.job.dst_rows)
    else:
        task.span.rows = filters
        list_evenly(scratch + plan.dst_rows, filters, sums.strides[CHANNEL])
        list_evenly(scratch + plan.a_rows, filters, conv.weights.filter)
    task.span.dst, task.span.src = sums.data, task.weights
    sum_chunks(plan, scratch, &task, group)
    if plan.sums_pitch:
        nest_over(&nest, &task.result, &sums, task.windows.count, dims, -1)
        if task.result.strides[dims - 1] == size:
            copy_nest(&nest, size)
        else:
            # A sweep can store every other item at once.
            moving = sum_sweep(conv.problem.kind)
            sweep_nest(&nest, &moving)


cdef void share_filters(Plan* plan) noexcept nogil:
    """Each part of the filters packs the cells again, so cut only as many as even out threads."""
    cdef i64 threads = thread_count(), filters = plan.tiles.filters, tasks, idle
    cdef i64 unit = 64 // plan.tiles.conv.problem.itemsize, parts = ceil_div(filters, MOST_FILTERS)
    while True:
        plan.filters = min(ceil_div(filters, parts * unit) * unit, filters)
        plan.parts, parts = ceil_div(filters, plan.filters), parts + 1
        tasks = plan.tiles.tiling.tiles * plan.tiles.conv.problem.groups * plan.parts
        idle = ceil_div(tasks, threads) * threads - tasks
        if 12 * idle <= tasks or filters < parts * LEAST_FILTERS:
            return


cdef bint windows_are_adjacent(const Plan* plan) noexcept nogil:
    cdef const DenseTiles* tiles = &plan.tiles
    cdef i64 run = tiles.conv.problem.itemsize
    cdef int dim
    for dim in range(tiles.tiling.order.dims - 1, CHANNEL, -1):
        if tiles.tiling.step[dim] > 1 and tiles.conv.windows.strides[dim] != run:
            return False
        # A tile that is cut here may be shorter than the others.
        run *= tiles.tiling.step[dim] * (tiles.tiling.parts[dim] == 1)
    return tiles.tiling.step[BATCH] == 1


cdef i64 plan_packed_cells(Plan* plan) noexcept nogil:
    """Return how many rows they take."""
    cdef const DenseTiles* tiles = &plan.tiles
    cdef const Axis* first = &tiles.conv.problem.axes[0]
    cdef i64 size = tiles.conv.problem.itemsize, height = tiles.tiling.step[SPATIAL]
    cdef i64 rows = tiles.chunk * tiles.conv.taps
    plan.shifts_rows = (
        first.stride == 1 and tiles.tiling.step[BATCH] == 1
        and reach_of(first, height) < first.kernel * height
        and not (tiles.stages and tiles.staging.by_tap[0])
    )
    plan.pitch = pitch_of(
        tiles.windows // height * (reach_of(first, height) if plan.shifts_rows else height) * size
    )
    plan.sums_pitch = 0 if windows_are_adjacent(plan) else pitch_of(tiles.windows * size)
    return rows // first.kernel if plan.shifts_rows else rows


cdef Status dense_conv(const Correlation* conv) noexcept nogil:
    cdef Plan plan
    cdef i64 scratch = 0
    plan_dense_tiles(&plan.tiles, conv, WINDOWS, &scratch)
    share_filters(&plan)
    cdef i64 terms = plan.tiles.chunk * conv.taps, rows = terms
    if conv.problem.channels_last:
        plan.pitch, plan.sums_pitch = pitch_of(plan.filters * conv.problem.itemsize), 0
    else:
        rows = plan_packed_cells(&plan)
    # Lanes past a row's end are multiplied too, and would be slow if they were subnormal.
    plan.packed = reserve(&scratch, rows * plan.pitch + SLACK)
    plan.a_rows = reserve(&scratch, 8 * max(plan.tiles.windows, plan.filters))
    cdef i64 zeroed = scratch
    plan.dst_rows = reserve(&scratch, 8 * max(plan.tiles.windows, plan.filters))
    plan.a_terms, plan.b_terms = reserve(&scratch, 8 * terms), reserve(&scratch, 8 * terms)
    plan.sums = reserve(&scratch, plan.filters * plan.sums_pitch + SLACK)
    return run_tasks(Workload(
        convolve_tile, &plan, plan.tiles.tiling.tiles * conv.problem.groups * plan.parts, scratch,
        zeroed, plan.tiles.cost, conv.problem.interruptible,
    ))
