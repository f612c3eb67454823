"""The gradient of a dense convolution's weight: for each tap and filter, a sum over windows.

A task owns a block of the weight, and a share of the tiles. The lanes run along the filters.
"""

from libc.stdlib cimport free, malloc

from .dense_tiles cimport (
    DenseTiles, list_evenly, list_terms, list_windows, packed_view, pitch_of,
    plan_dense_tiles, read_chunk,
)
from .isa cimport row_kernels
from .items cimport ceil_div, i64
from .jobs cimport SLACK, Span, Sweep
from .nest cimport Nest, add_loop, copy_nest, nest_over, start_nest, sweep_nest
from .parallel cimport DONE, NO_MEMORY, Workload, is_interrupted, reserve, run_tasks
from .product_jobs cimport DESTINATION, NOTHING, Product
from .reducers cimport sum_sweep
from .staging cimport Stencil
from .tiling cimport CHANNEL, SPATIAL, Block, View, tile_at, view_at

cdef enum:
    MOST_WINDOWS = 1024
    PACKED_BYTES = 400 * 1024
    MOST_FILTERS = 192
    # The work is cut into about this many tasks, whatever the number of threads.
    TASKS = 32
    # A share has totals of its own, which this many windows pay for.
    LEAST_SHARE_WINDOWS = 2048

cdef struct Plan:
    DenseTiles tiles
    # A block has this many filters and one chunk of channels. A group has so many along each.
    i64 filters, filter_parts, channel_parts
    # Each share's copy of the gradient, `size` bytes apart.
    i64 shares, size
    char* copies
    # Bytes between the rows of `packed` and of `totals`.
    i64 pitch
    # Offsets in the scratch.
    i64 packed, totals, dst_rows, a_rows, a_terms, b_terms

cdef struct WeightBlock:
    i64 group, filter, filters, channel, channels


cdef void add_tile(
    const Plan* plan, char* scratch, const WeightBlock* block, Block tile, Product* job
) noexcept nogil:
    cdef const DenseTiles* tiles = &plan.tiles
    cdef const Correlation* conv = tiles.conv
    cdef int dims = SPATIAL + conv.problem.rank
    cdef Span span
    cdef Nest nest
    tile.start[CHANNEL] = block.group * tiles.filters + block.filter
    tile.count[CHANNEL] = span.width = block.filters
    cdef View grad = view_at(&conv.windows, tile.start, dims)
    cdef View packed = packed_view(tiles, <char*>job.b, &tile, plan.pitch, conv.problem.itemsize)
    nest_over(&nest, &packed, &grad, tile.count, dims, -1)
    copy_nest(&nest, conv.problem.itemsize)
    tile.start[CHANNEL] = block.group * tiles.depth + block.channel
    tile.count[CHANNEL] = block.channels
    cdef Stencil stencil = read_chunk(tiles, scratch, &tile)
    job.terms = list_windows(tiles, &tile, &stencil.windows, <i64*>job.a_terms)
    span.rows = list_terms(
        tiles, stencil.tap_strides, block.channels, stencil.windows.strides[CHANNEL],
        <i64*>job.a_rows,
    )
    span.dst, span.src = scratch + plan.totals, stencil.windows.data
    row_kernels().multiply(&span, job)


cdef void write_block(
    const Plan* plan, char* totals, const WeightBlock* block, char* weights
) noexcept nogil:
    cdef const Correlation* conv = plan.tiles.conv
    cdef i64 stride = plan.pitch
    cdef int axis
    cdef Nest nest
    start_nest(&nest, &conv.image, &conv.image)
    nest.dst = weights + block.group * conv.weights.group + block.filter * conv.weights.filter
    nest.dst += block.channel * conv.weights.depth
    nest.src = nest.begin = totals
    nest.end = totals + block.channels * conv.taps * plan.pitch
    add_loop(&nest, block.filters, conv.weights.filter, conv.problem.itemsize, 0)
    for axis in range(conv.problem.rank - 1, -1, -1):
        add_loop(&nest, conv.problem.axes[axis].kernel, conv.weights.taps[axis], stride, 0)
        stride *= conv.problem.axes[axis].kernel
    add_loop(&nest, block.channels, conv.weights.depth, stride, 0)
    copy_nest(&nest, conv.problem.itemsize)


cdef void sum_block(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef const DenseTiles* tiles = &plan.tiles
    cdef i64 tile, count = tiles.tiling.tiles, groups = tiles.conv.problem.groups
    cdef WeightBlock block
    block.filter, index = index % plan.filter_parts * plan.filters, index // plan.filter_parts
    block.channel, index = index % plan.channel_parts * tiles.chunk, index // plan.channel_parts
    block.filters = min(plan.filters, tiles.filters - block.filter)
    block.channels = min(tiles.chunk, tiles.depth - block.channel)
    block.group = index % groups
    cdef i64 share = index // groups
    cdef Product job = Product(
        tiles.conv.problem.kind, 0,
        list_evenly(scratch + plan.dst_rows, tiles.chunk * tiles.conv.taps, plan.pitch),
        <i64*>(scratch + plan.a_rows), <i64*>(scratch + plan.a_terms),
        list_evenly(scratch + plan.b_terms, tiles.windows, plan.pitch), scratch + plan.packed,
        NOTHING, NULL,
    )
    for tile in range(count * share // plan.shares, count * (share + 1) // plan.shares):
        if is_interrupted():
            return
        add_tile(plan, scratch, &block, tile_at(&tiles.tiling, tile), &job)
        job.addend = DESTINATION
    write_block(plan, scratch + plan.totals, &block, plan.copies + share * plan.size)


cdef void add_shares(const Plan* plan) noexcept nogil:
    cdef const Correlation* conv = plan.tiles.conv
    cdef Sweep job = sum_sweep(conv.problem.kind)
    cdef i64[TASKS + 1] offsets
    cdef Nest nest
    job.taps, job.offsets = plan.shares, list_evenly(<char*>offsets, plan.shares, plan.size)
    start_nest(&nest, &conv.image, &conv.image)
    nest.dst = conv.weights.data
    nest.src = nest.begin = plan.copies
    nest.end = plan.copies + plan.shares * plan.size
    add_loop(
        &nest, plan.size // conv.problem.itemsize, conv.problem.itemsize, conv.problem.itemsize, 0
    )
    sweep_nest(&nest, &job)


cdef Status dense_weight_backward(const Correlation* conv) noexcept nogil:
    cdef Plan plan
    cdef DenseTiles* tiles = &plan.tiles
    cdef i64 scratch = 0, unit = 64 // conv.problem.itemsize
    cdef i64 filters = conv.problem.filters // conv.problem.groups
    plan.filters = ceil_div(filters, ceil_div(filters, MOST_FILTERS) * unit) * unit
    plan.pitch = pitch_of(plan.filters * conv.problem.itemsize)
    plan.size = conv.weights.end - conv.weights.begin
    plan_dense_tiles(tiles, conv, min(PACKED_BYTES // plan.pitch, <i64>MOST_WINDOWS), &scratch)
    plan.filter_parts = ceil_div(tiles.filters, plan.filters)
    plan.channel_parts = ceil_div(tiles.depth, tiles.chunk)
    cdef i64 blocks = conv.problem.groups * plan.filter_parts * plan.channel_parts
    cdef i64 wanted = min(
        tiles.tiling.tiles * tiles.windows // LEAST_SHARE_WINDOWS, TASKS // blocks
    )
    plan.shares = max(wanted, 1)
    # A small odd number of tasks would leave a thread idle for long.
    if blocks < 8 and (plan.shares * blocks) % 2:
        plan.shares += 1
    plan.shares = min(plan.shares, tiles.tiling.tiles)
    # Lanes past a row's end are multiplied too, and would be slow if they were subnormal.
    plan.packed = reserve(&scratch, tiles.windows * plan.pitch + SLACK)
    cdef i64 zeroed = scratch, rows = tiles.chunk * conv.taps
    plan.totals = reserve(&scratch, tiles.chunk * conv.taps * plan.pitch + SLACK)
    plan.dst_rows, plan.a_rows = reserve(&scratch, 8 * rows), reserve(&scratch, 8 * rows)
    plan.a_terms = reserve(&scratch, 8 * tiles.windows)
    plan.b_terms = reserve(&scratch, 8 * tiles.windows)
    plan.copies = <char*>malloc(plan.shares * plan.size) if plan.shares > 1 else conv.weights.data
    if plan.copies == NULL:
        return NO_MEMORY
    cdef Status status = run_tasks(Workload(
        sum_block, &plan, blocks * plan.shares, scratch, zeroed, tiles.cost,
        conv.problem.interruptible,
    ))
    if plan.shares > 1:
        if status == DONE:
            add_shares(&plan)
        free(plan.copies)
    return status
