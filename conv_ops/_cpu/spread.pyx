"""col2im in gather form: each cell sums the taps that land on it.

A tile of the image splits into boxes whose cells all take the same taps. Each box is one sweep.
"""

from libc.string cimport memset

from .coverage cimport Cover, Coverage, find_covers, find_ragged_covers, most_covers
from .isa cimport row_kernels
from .items cimport F32, F64, Item, i64, is_real, read_real, size_of
from .jobs cimport QUOTIENT_OR_ZERO, SLACK, SUM, Sweep
from .nest cimport (
    Loop, Nest, add_loop, arrange_around, copy_nest, nest_over, run_nest, start_nest, sweep_nest,
)
from .parallel cimport Workload, reserve, run_tasks
from .picking cimport LEAST_PICKED_ITEMS, Picking, plan_fold_picks, run_picks
from .problem cimport (
    CONSTANT, MOST_AXES, REDUCE_MAX, REDUCE_MEAN, REDUCE_SUM, Axis, is_padded, most_folded,
    most_overlap, span_of,
)
from .reducers cimport as_stored, extreme_sweep, real_item, sum_sweep, sum_work
from .shifted cimport shift_planes, taps_are_shifts
from .tiling cimport (
    BATCH, CHANNEL, MOST_DIMS, SPATIAL, Block, Order, Tiling, View, advance, array_view,
    columns_view, dense_view, fit_shared_tiles, image_order, offset_of, order_of, start_tiling,
    tile_at, view_at, volume, whole,
)

cdef enum:
    TILE_BYTES = 16 * 1024
    # In rows this short the borders are much of the work, so lanes are masked instead.
    MOST_MASKED_WINDOWS = 128
    MASK_MARGIN = 192
    LEAST_TRANSPOSED_LANES = 3

cdef struct Plan:
    const Problem* problem
    View image, source
    i64[MOST_AXES] tap_strides
    Tiling tiling
    Sweep job
    const char* weights
    bint averages, masks
    # Padding folds onto the image, so that boxes overlap and must accumulate.
    bint folds
    # Whether boxes go to a buffer in the columns' order, which is then transposed into the image.
    bint transposes
    Order buffer_order
    i64 buffer_size, scratch_size
    # Offsets in the scratch.
    i64[MOST_AXES] covers
    i64 offsets, tap_weights, tap_masks, mask, buffer

cdef struct State:
    Coverage[MOST_AXES] coverage

cdef enum Action:
    WRITE
    CLEAR
    ACCUMULATE
    ADD_WEIGHT

# A tile, with views that start at its first cell and at window 0.
cdef struct Tile:
    Block block
    View dst, src


cdef i64 list_box_taps(const Plan* plan, char* scratch, const Cover** box) noexcept nogil:
    """Write the offset of each of a box's taps, and its weight or mask. Return how many."""
    cdef const Problem* problem = plan.problem
    cdef const Coverage* coverage = (<State*>scratch).coverage
    cdef const View* src = &(<Tile*>(scratch + sizeof(State))).src
    cdef i64* offsets = <i64*>(scratch + plan.offsets)
    cdef i64* numbers = <i64*>(scratch + plan.tap_weights)
    cdef const char** masks = <const char**>(scratch + plan.tap_masks)
    cdef int axis, last = problem.rank - 1, kind = F64 if size_of(problem.result_kind) == 8 else F32
    cdef i64 j, inner, tap, window, offset, listed = 1, kernel_cells = 1
    offsets[0] = numbers[0] = 0
    for axis in range(last, -1, -1):
        for j in range(box[axis].taps - 1, -1, -1):
            tap = box[axis].tap + j * coverage[axis].tap_step
            window = box[axis].window - j * coverage[axis].window_step
            offset = tap * plan.tap_strides[axis] + window * src.strides[SPATIAL + axis]
            for inner in range(listed):
                offsets[j * listed + inner] = offsets[inner] + offset
                if plan.weights != NULL:
                    numbers[j * listed + inner] = numbers[inner] + tap * kernel_cells
                if plan.masks:
                    masks[j * listed + inner] = masks[inner] if axis < last else (
                        scratch + plan.mask + (MASK_MARGIN + window) * size_of(plan.job.work)
                    )
        listed, kernel_cells = listed * box[axis].taps, kernel_cells * problem.axes[axis].kernel
    for j in range(listed if plan.weights != NULL else 0):
        (<double*>numbers)[j] = read_real(plan.weights + numbers[j] * size_of(kind), kind)
    return listed


cdef void sweep_box(
    const Plan* plan, char* scratch, const Cover** box, Action action
) noexcept nogil:
    cdef const Tile* tile = <Tile*>(scratch + sizeof(State))
    cdef int axis, dim, last = plan.problem.rank - 1
    cdef Sweep job = plan.job
    cdef Item weight_item
    cdef double weight
    cdef i64 tap, moves = action != ADD_WEIGHT, stride
    cdef Nest nest
    job.taps, job.offsets = list_box_taps(plan, scratch, box), <i64*>(scratch + plan.offsets)
    weight = job.taps
    if plan.weights != NULL:
        job.weights, weight = <double*>(scratch + plan.tap_weights), 0
        for tap in range(job.taps):
            weight += job.weights[tap]
    start_nest(&nest, &tile.dst, &tile.src)
    for dim in range(SPATIAL):
        add_loop(
            &nest, tile.block.count[dim], tile.dst.strides[dim], tile.src.strides[dim] * moves, 0
        )
    for axis in range(last + 1):
        dim, stride = SPATIAL + axis, tile.dst.strides[SPATIAL + axis]
        nest.dst += (box[axis].cell - tile.block.start[dim]) * stride
        add_loop(&nest, box[axis].phases, stride, plan.tap_strides[axis] * moves, 0)
        if axis < last or not plan.masks:
            add_loop(
                &nest, box[axis].count, box[axis].cell_step * stride, tile.src.strides[dim] * moves,
                0
            )
    if action == WRITE:
        job.dst_kind = as_stored(plan.problem.result_kind, job.work)
        if plan.averages:
            job.divisors, job.taps = (&weight if weight else NULL), (job.taps if weight else 0)
    elif action == CLEAR:
        job.taps = 0
    elif action == ACCUMULATE:
        job.carry = -1
    else:
        job, weight_item = sum_sweep(job.work), real_item(job.work, weight)
        job.carry, nest.dst = -1, nest.dst + plan.buffer_size
        nest.src, nest.begin, nest.end = weight_item.bytes, weight_item.bytes, weight_item.bytes + 8
    if plan.masks:
        job.masks = <const char**>(scratch + plan.tap_masks)
        stride = tile.dst.strides[SPATIAL + last]
        arrange_around(
            &nest,
            Loop(box[last].count, box[last].cell_step * stride // size_of(job.dst_kind), 1, 0)
        )
        run_nest(&nest, row_kernels().sweep, &job)
    elif action == WRITE and job.taps == 1 and job.src_kind == job.dst_kind and job.weights == NULL:
        nest.src += job.offsets[0]
        copy_nest(&nest, size_of(job.src_kind))
    else:
        sweep_nest(&nest, &job)


cdef void sweep_boxes(const Plan* plan, char* scratch, Action action) noexcept nogil:
    cdef const Coverage* coverage = (<State*>scratch).coverage
    cdef const Cover* box[MOST_AXES]
    cdef int axis, rank = plan.problem.rank
    cdef Block lists, at
    for axis in range(rank):
        lists.start[axis], lists.count[axis], at.start[axis] = 0, coverage[axis].length, 0
        if not coverage[axis].length:
            return
    while True:
        for axis in range(rank):
            box[axis] = &coverage[axis].covers[at.start[axis]]
        sweep_box(plan, scratch, box, action)
        if not advance(at.start, &lists, 0, rank):
            return


cdef View buffer_view(const Plan* plan, char* scratch, const i64* counts) noexcept nogil:
    cdef View view = dense_view(
        scratch + plan.buffer, &plan.buffer_order, counts,
        size_of(plan.job.work if plan.folds else plan.problem.result_kind),
    )
    view.begin, view.end = scratch, scratch + plan.scratch_size
    return view


cdef bint list_covers(const Plan* plan, char* scratch, const Block* cells) noexcept nogil:
    """Bring each axis's covers up to date, and return whether some cell has none."""
    cdef const Problem* problem = plan.problem
    cdef i64 size = size_of(plan.job.work), start, count
    cdef bint gaps = False
    cdef Coverage* coverage
    cdef const Axis* axis
    cdef int number
    for number in range(problem.rank):
        coverage = &(<State*>scratch).coverage[number]
        axis = &problem.axes[number]
        start, count = cells.start[SPATIAL + number], cells.count[SPATIAL + number]
        if coverage.start != start or coverage.count != count:
            coverage.covers = <Cover*>(scratch + plan.covers[number])
            if plan.masks and number == problem.rank - 1:
                find_ragged_covers(coverage, axis, start, count)
                memset(scratch + plan.mask, 0, (axis.windows + 2 * MASK_MARGIN) * size)
                memset(scratch + plan.mask + MASK_MARGIN * size, 255, axis.windows * size)
            else:
                find_covers(coverage, axis, problem.pad_mode, start, count, plan.weights == NULL)
        gaps |= coverage.uncovered > 0
    return gaps


cdef void spread_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef Tile* tile = <Tile*>(scratch + sizeof(State))
    cdef int dims = plan.tiling.order.dims
    cdef Sweep job = sum_sweep(plan.job.work)
    cdef i64[2] offsets
    cdef Nest nest
    tile.block = tile_at(&plan.tiling, index)
    cdef View image = view_at(&plan.image, tile.block.start, dims)
    cdef bint gaps = list_covers(plan, scratch, &tile.block)
    tile.src = plan.source
    tile.src.data += offset_of(&tile.src, tile.block.start, SPATIAL)
    job.dst_kind = as_stored(plan.problem.result_kind, job.work)
    if not plan.folds:
        tile.dst = buffer_view(plan, scratch, tile.block.count) if plan.transposes else image
        if gaps:
            memset(tile.dst.data, 0, volume(tile.block.count, dims) * size_of(job.dst_kind))
        sweep_boxes(plan, scratch, WRITE)
        if plan.transposes:
            nest_over(&nest, &image, &tile.dst, tile.block.count, dims, -1)
            copy_nest(&nest, size_of(job.dst_kind))
        return
    tile.dst = buffer_view(plan, scratch, tile.block.count)
    memset(tile.dst.data, 0, plan.buffer_size * (1 + plan.averages))
    if plan.job.op != SUM:
        sweep_boxes(plan, scratch, CLEAR)
    sweep_boxes(plan, scratch, ACCUMULATE)
    if plan.averages:
        sweep_boxes(plan, scratch, ADD_WEIGHT)
        offsets[0], offsets[1] = 0, plan.buffer_size
        job.op, job.taps, job.offsets = QUOTIENT_OR_ZERO, 2, offsets
    nest_over(&nest, &image, &tile.dst, tile.block.count, dims, -1)
    sweep_nest(&nest, &job)


cdef double overlap_of(const Problem* problem) noexcept nogil:
    """Bound the taps that land on one position."""
    cdef double taps = 1
    cdef const Axis* axis
    cdef int number
    for number in range(problem.rank):
        axis = &problem.axes[number]
        taps *= min(most_overlap(axis), axis.kernel)
    return taps


cdef bint is_transposed(const Plan* plan, const Problem* problem) noexcept nogil:
    """Whether the columns run along the channels and the image along its rows, or the reverse."""
    cdef const Axis* axis = &problem.axes[problem.rank - 1]
    if problem.channels_last:
        return (
            plan.source.strides[SPATIAL + problem.rank - 1] == problem.itemsize
            and problem.channels > 1 and axis.stride == 1 and axis.windows >= LEAST_TRANSPOSED_LANES
        )
    return plan.source.strides[CHANNEL] == problem.itemsize and (
        problem.channels >= LEAST_TRANSPOSED_LANES
    )


cdef Status spread(Plan* plan, const Problem* problem, Operands* operands) noexcept nogil:
    """Run a plan whose source, job and flags are set."""
    cdef const Axis* axis = &problem.axes[problem.rank - 1]
    cdef Block cells = whole(problem, False)
    cdef int number, dim, dims = SPATIAL + problem.rank
    cdef i64 size = size_of(plan.job.work), total = 0, taps = <i64>overlap_of(problem)
    cdef i64[MOST_DIMS] extent
    plan.problem = problem
    plan.image = array_view(problem, operands.result, False, size_of(problem.result_kind))
    cdef double cost = (plan.image.end - plan.image.begin) * (1.0 + taps)
    plan.masks = (
        plan.job.op == SUM and is_real(plan.job.work) and plan.job.src_kind == plan.job.work
        and not (plan.folds or plan.averages) and axis.stride <= 2
        and plan.source.strides[dims - 1] == size_of(problem.kind) and span_of(axis) > axis.stride
        and axis.size + max(axis.before, -axis.before) + span_of(axis) <= MOST_MASKED_WINDOWS
        and axis.windows <= MOST_MASKED_WINDOWS
        and axis.kernel <= 2 * axis.windows
    )
    if plan.masks:
        taps *= axis.kernel
    start_tiling(&plan.tiling, image_order(problem), cells.count)
    # Taps that are only copied visit each cell once, so it need not stay in cache.
    cdef bint copies = taps == 1 and not plan.folds and problem.kind == problem.result_kind
    plan.transposes = is_transposed(plan, problem)
    plan.buffer_order = plan.tiling.order
    if plan.transposes:
        plan.buffer_order = order_of(b"nco" if problem.channels_last else b"noc", 3, problem.rank)
        plan.tiling.least[CHANNEL], plan.tiling.least[dims - 1] = 64, 64
    fit_shared_tiles(
        &plan.tiling, TILE_BYTES // size * (8 if plan.transposes else 16 if copies else 1), cost
    )
    reserve(&total, sizeof(State) + sizeof(Tile))
    extent[BATCH], extent[CHANNEL] = plan.tiling.step[BATCH], plan.tiling.step[CHANNEL]
    for number in range(problem.rank):
        axis = &problem.axes[number]
        dim = SPATIAL + number
        extent[dim] = plan.tiling.step[dim]
        plan.covers[number] = reserve(
            &total, most_covers(axis, problem.pad_mode, extent[dim]) * sizeof(Cover)
        )
    plan.buffer_size = volume(extent, dims) * max(size, size_of(problem.result_kind))
    plan.buffer_size *= plan.folds or plan.transposes
    plan.offsets = reserve(&total, 8 * taps)
    plan.tap_weights = reserve(&total, 8 * (taps if plan.weights != NULL else 1))
    plan.tap_masks = reserve(&total, 8 * taps * plan.masks)
    plan.mask = reserve(&total, (MOST_MASKED_WINDOWS + 2 * MASK_MARGIN) * size * plan.masks)
    plan.buffer = reserve(&total, plan.buffer_size * (1 + plan.averages))
    reserve(&total, SLACK)
    plan.scratch_size = total
    return run_tasks(Workload(
        spread_tile, plan, plan.tiling.tiles, total, sizeof(State), cost, problem.interruptible
    ))


cdef bint suits_picks(
    const Plan* plan, const Problem* problem, Picking* picking, Operands* operands
) noexcept nogil:
    """Plan `picking`, and return whether it beats sweeps, which want windows side by side."""
    cdef bint side_by_side = plan.source.strides[SPATIAL + problem.rank - 1] == problem.itemsize
    cdef const Axis* axis = &problem.axes[problem.rank - 1]
    cdef Block cells = whole(problem, False)
    cdef double items = (plan.source.end - plan.source.begin) // problem.itemsize
    if plan.job.op != SUM or plan.weights != NULL or items < LEAST_PICKED_ITEMS:
        return False
    if not problem.channels_last and is_transposed(plan, problem):
        return False
    cdef bint only_copies = (
        axis.kernel == axis.stride and axis.dilation == 1 and not is_padded(axis)
        and problem.kind == problem.result_kind and not plan.averages
    )
    if not plan.folds and (only_copies or (side_by_side and axis.stride == 1)):
        return False
    cdef double cycles = plan_fold_picks(picking, problem, &plan.job, operands)
    cycles *= volume(cells.count, SPATIAL + problem.rank) / items
    # Other kinds than these have few loops of their own.
    cycles *= 1 if F32 <= problem.kind == problem.result_kind else 1.5
    return cycles < (3 if plan.folds else 0.7 if side_by_side else 1.5)


cdef Status col2im(const Problem* problem, Operands* operands) noexcept nogil:
    cdef double overlap = overlap_of(problem)
    cdef Plan plan
    cdef int axis
    plan.source = columns_view(problem, operands.first, plan.tap_strides)
    plan.weights, plan.averages = operands.second, problem.reducer == REDUCE_MEAN
    plan.folds = False
    for axis in range(problem.rank if problem.pad_mode != CONSTANT else 0):
        if is_padded(&problem.axes[axis]):
            plan.folds = True
            overlap *= most_folded(&problem.axes[axis], problem.pad_mode)
    if problem.reducer == REDUCE_MAX:
        plan.job = extreme_sweep(problem)
    else:
        # In doubles, the mean of equal floats is that float, so that it inverts im2col exactly.
        plan.job = sum_sweep(F64 if plan.averages else sum_work(problem, overlap, overlap, False))
    plan.job.src_kind = as_stored(problem.kind, plan.job.work)
    if problem.reducer == REDUCE_SUM and is_real(problem.kind) and problem.kind == plan.job.work:
        if taps_are_shifts(problem):
            return shift_planes(problem, operands, True)
    cdef Picking picking
    if suits_picks(&plan, problem, &picking, operands):
        return run_picks(&picking)
    return spread(&plan, problem, operands)
