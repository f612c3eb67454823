"""The average's gradient: divide each window's into shares, then spread those one axis at a time.

Tiles cut the batch and the first two axes only, so that each row of the first axis is one run.
"""

from libc.math cimport sqrt

from .divisors cimport Divisors, factors_size, sweep_and_divide
from .gradient_jobs cimport Expansion, Piece, Senders
from .isa cimport row_kernels
from .items cimport F64, ceil_div, gcd, i64, size_of
from .jobs cimport SLACK, Span, Sweep
from .nest cimport Nest, nest_over, sweep_nest
from .parallel cimport DONE, Workload, is_interrupted, reserve, run_tasks
from .pool cimport simplified
from .problem cimport MOST_AXES, Axis, Range, is_padded, most_overlap, span_of, windows_over
from .reducers cimport sum_sweep, sum_work
from .senders cimport list_pieces, list_senders, repeat_first
from .tiling cimport (
    BATCH, CHANNEL, MOST_DIMS, SPATIAL, Block, Tiling, View, array_view, dense_view,
    fit_shared_tiles, image_order, start_tiling, tile_at, view_at, volume, whole,
)

cdef enum:
    TILE_BYTES = 32 * 1024
    LEAST_PIECE_USES = 3

cdef struct Plan:
    Problem problem
    View image, grad
    Tiling tiling
    int work, first_axis
    i64 lanes
    # Offsets in the scratch. An axis has `pieces` only if two of its rows fit in a vector.
    i64[MOST_AXES] senders, pieces
    i64[2] buffers
    i64 row_divisors, lane_divisors

# Which cells an axis's tables are for.
cdef struct Tables:
    i64 start, count, piece_count
    bint inside

cdef struct State:
    Divisors divisors
    Tables[MOST_AXES] tables


cdef inline bint is_inside(const Axis* axis, Range cells) noexcept nogil:
    """Whether no border is near, so that the cells a stride further on have like senders."""
    return not axis.adaptive and (
        cells.start >= max(axis.low, span_of(axis) - 1 - axis.before)
        and cells.stop <= min(axis.high, axis.windows * axis.stride - axis.before)
    )


cdef inline bint is_uniform(const Axis* axis, Range cells) noexcept nogil:
    """Whether all the cells have the same senders."""
    cdef Range first = windows_over(axis, cells.start, 1)
    cdef Range last = windows_over(axis, cells.stop - 1, 1)
    return (
        axis.dilation == 1 and axis.low <= cells.start and cells.stop <= axis.high
        and first.start == last.start and first.stop == last.stop
    )


cdef Expansion expansion_for(
    const Plan* plan, char* scratch, int number, Range cells, Range windows, i64 items
) noexcept nogil:
    cdef const Axis* axis = &plan.problem.axes[number]
    cdef Tables* tables = &(<State*>scratch).tables[number]
    cdef Senders* senders = <Senders*>(scratch + plan.senders[number])
    cdef Piece* pieces = <Piece*>(scratch + plan.pieces[number])
    cdef i64 count = cells.stop - cells.start, window_step = 1, skipped = 0
    cdef bint inside = is_inside(axis, cells)
    if count != tables.count or not (
        cells.start == tables.start
        or (inside and tables.inside and (cells.start - tables.start) % axis.stride == 0)
    ):
        tables[0] = Tables(cells.start, count, 0, inside)
        # Where all cells are alike, a few stand for the rest.
        if plan.pieces[number] and is_uniform(axis, cells):
            skipped = max(count // (plan.lanes // items) - 2, 0)
            count -= skipped * (plan.lanes // items)
        list_senders(senders, axis, Range(cells.start, cells.start + count), windows)
        if plan.pieces[number]:
            tables.piece_count = list_pieces(
                pieces, senders, count, 1 if skipped else axis.stride, items, plan.lanes, plan.work
            )
            repeat_first(pieces, tables.piece_count, skipped)
    if axis.dilation > 1:
        window_step = min(axis.dilation // gcd(axis.dilation, axis.stride), axis.windows)
    return Expansion(
        plan.work, window_step * items * size_of(plan.work), senders, pieces, tables.piece_count,
        is_interrupted,
    )


cdef inline View buffer_view(
    const Plan* plan, char* scratch, int turn, const i64* counts
) noexcept nogil:
    cdef char* data = scratch + plan.buffers[turn % 2]
    cdef View view = dense_view(data, &plan.tiling.order, counts, size_of(plan.work))
    view.end += SLACK
    return view


cdef void share_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef const Problem* problem = &plan.problem
    cdef Divisors* divisors = &(<State*>scratch).divisors
    cdef int dim, dims = SPATIAL + problem.rank, first = SPATIAL + plan.first_axis
    # Pieces are slow to list, so the tiles that have the same ones come together.
    cdef i64 columns = plan.tiling.parts[SPATIAL + 1] if plan.pieces[1] else 1
    cdef i64 others = plan.tiling.tiles // columns
    cdef Block cells = tile_at(&plan.tiling, index % others * columns + index // others)
    cdef Block held = cells
    cdef Range over
    for dim in range(SPATIAL, dims):
        over = windows_over(&problem.axes[dim - SPATIAL], cells.start[dim], cells.count[dim])
        held.start[dim], held.count[dim] = over.start, max(over.stop - over.start, 0)
    cdef View image = view_at(&plan.image, cells.start, dims)
    cdef View src = view_at(&plan.grad, held.start, dims)
    cdef View dst = buffer_view(plan, scratch, dims, held.count)
    cdef Sweep sweep = sum_sweep(plan.work)
    cdef Expansion job
    cdef Span span
    cdef Nest nest
    divisors.rows = <double*>(scratch + plan.row_divisors)
    divisors.lanes.items, sweep.src_kind = scratch + plan.lane_divisors, problem.kind
    if volume(held.count, dims):
        sweep_and_divide(problem, divisors, sweep, &held, &dst, &src)
    span.width = problem.channels
    for dim in range(dims - 1, first - 1, -1):
        job = expansion_for(
            plan, scratch, dim - SPATIAL,
            Range(cells.start[dim], cells.start[dim] + cells.count[dim]),
            Range(held.start[dim], held.start[dim] + held.count[dim]), span.width,
        )
        held.count[dim], src = cells.count[dim], dst
        dst = buffer_view(plan, scratch, dim, held.count)
        if dim == first and plan.work == problem.result_kind:
            dst = image
        span.dst, span.src = dst.data, src.data
        span.blocks = held.count[BATCH] * volume(&held.count[SPATIAL], dim - SPATIAL)
        span.dst_block = dst.strides[BATCH if dim == first else dim - 1]
        span.src_block = src.strides[BATCH if dim == first else dim - 1]
        span.rows, span.dst_row, span.src_row = held.count[dim], dst.strides[dim], src.strides[dim]
        row_kernels().expand(&span, &job)
        span.width *= span.rows
    if plan.work != problem.result_kind:
        sweep.src_kind, sweep.dst_kind = plan.work, problem.result_kind
        nest_over(&nest, &image, &dst, cells.count, dims, -1)
        sweep_nest(&nest, &sweep)


cdef void fit_shares(Plan* plan, double cost) noexcept nogil:
    cdef Block cells = whole(&plan.problem, False)
    cdef Tiling* tiling = &plan.tiling
    cdef const Axis* axis
    cdef int dim
    start_tiling(tiling, image_order(&plan.problem), cells.count)
    for dim in range(CHANNEL, tiling.order.dims):
        tiling.least[dim] = cells.count[dim]
    for dim in range(SPATIAL, SPATIAL + 2):
        axis = &plan.problem.axes[dim - SPATIAL]
        # Long enough that few windows are worked on by two tiles.
        tiling.least[dim] = 8 if axis.adaptive else max(
            4 * min(span_of(axis) - axis.stride, axis.size), min(axis.stride, 8)
        )
    # A long row's tiles have about three tables. This length balances listing those against the
    # cost of a tile.
    cdef double length = sqrt(8.0 * volume(cells.count, tiling.order.dims) / plan.problem.channels)
    if not axis.adaptive and axis.windows > 1 and 4 * length < axis.size:
        tiling.most[SPATIAL + 1] = min(max(<i64>length, tiling.least[SPATIAL + 1]), axis.size)
    fit_shared_tiles(tiling, TILE_BYTES // size_of(plan.work), cost)
    tiling.tiles = tiling.parts[BATCH]
    for dim in range(SPATIAL, SPATIAL + 2):
        axis = &plan.problem.axes[dim - SPATIAL]
        if axis.stride < tiling.step[dim] < axis.size:
            tiling.step[dim] = ceil_div(tiling.step[dim], axis.stride) * axis.stride
            tiling.parts[dim] = ceil_div(axis.size, tiling.step[dim])
        tiling.tiles *= tiling.parts[dim]


cdef i64 lay_out_scratch(Plan* plan) noexcept nogil:
    cdef const Problem* problem = &plan.problem
    cdef int number, dims = SPATIAL + problem.rank
    cdef i64 total = 0, items = problem.channels, cells, windows, uses
    cdef i64 everything = (plan.image.end - plan.image.begin) // size_of(problem.result_kind)
    cdef i64[MOST_DIMS] held, sent
    cdef const Axis* axis
    reserve(&total, sizeof(State))
    held[BATCH], held[CHANNEL] = plan.tiling.step[BATCH], problem.channels
    for number in range(problem.rank - 1, -1, -1):
        axis = &problem.axes[number]
        cells = plan.tiling.step[SPATIAL + number]
        windows = cells * axis.windows // axis.size if axis.adaptive else cells // axis.stride
        sent[number] = min(windows + 1 + most_overlap(axis), axis.windows)
        held[SPATIAL + number] = max(cells, sent[number])
        plan.senders[number], plan.pieces[number] = reserve(&total, cells * sizeof(Senders)), 0
        # Pieces are slow to list, so enough rows must share them.
        uses = everything // (items * (axis.size if axis.adaptive else cells))
        if (
            2 * items <= plan.lanes and (number or plan.tiling.parts[SPATIAL + 1] == 1)
            and (uses >= LEAST_PIECE_USES or axis.windows == 1)
        ):
            plan.pieces[number] = reserve(&total, cells * sizeof(Piece))
        # The second axis may be cut, but then the first has no pieces.
        items *= cells
    for number in range(2):
        plan.buffers[number] = reserve(&total, volume(held, dims) * size_of(plan.work) + SLACK)
    plan.row_divisors = reserve(&total, 8 * volume(sent, problem.rank))
    plan.lane_divisors = reserve(&total, factors_size(sent[problem.rank - 1] * problem.channels))
    return total


cdef Status avg_pool_backward(const Problem* original, Operands* operands) noexcept nogil:
    cdef Block cells = whole(original, False)
    cdef double chain = 0, kernel = 1, count = volume(cells.count, SPATIAL + original.rank)
    cdef Plan plan
    cdef int number
    if not count:
        return DONE
    plan.problem = simplified(original)
    cdef const Problem* problem = &plan.problem
    cdef const Axis* axes = &problem.axes[0]
    for number in range(problem.rank):
        chain, kernel = chain + most_overlap(&axes[number]), kernel * axes[number].kernel
    # A first axis of one cell under one window needs no pass.
    plan.first_axis = axes[0].size == axes[0].windows == axes[0].kernel == 1 and not is_padded(axes)
    plan.work = F64 if kernel > 2.0 ** 24 else sum_work(problem, chain, chain, True)
    plan.lanes = row_kernels().vector_bytes // size_of(plan.work)
    plan.image = array_view(problem, operands.result, False, size_of(problem.result_kind))
    plan.grad = array_view(problem, operands.first, True, size_of(problem.kind))
    cdef double cost = count * size_of(plan.work) * (1 + chain / 2)
    fit_shares(&plan, cost)
    cdef i64 scratch = lay_out_scratch(&plan)
    return run_tasks(Workload(
        share_tile, &plan, plan.tiling.tiles, scratch, sizeof(State), cost, problem.interruptible
    ))
