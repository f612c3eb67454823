"""Two-axis pools with a small square window, in one pass. The problem's channels are last."""

from .divisors cimport Factors, factors_for, factors_size
from .isa cimport row_kernels
from .items cimport I64, i64, size_of
from .jobs cimport KEEP, MAX, SLACK, SUM, Span, Strips, Sweep
from .nest cimport Nest, copy_nest, nest_over, sweep_nest
from .parallel cimport CACHED_BYTES, DONE, Workload, reserve, run_tasks
from .problem cimport FIXED, Axis, DivisorRule, reach_of, span_of
from .reducers cimport as_stored
from .separable cimport reduce_separably
from .tiling cimport (
    BATCH, CHANNEL, SPATIAL, Block, Tiling, View, array_view, cells_under_tile, dense_view,
    fit_shared_tiles, image_order, start_tiling, tile_at, view_at, volume, whole,
)

cdef enum:
    ROWS = SPATIAL
    COLUMNS = SPATIAL + 1
    DIMS = SPATIAL + 2
    TILE_BYTES = 96 * 1024
    # Small planes go about this much at a time, and are prefetched as far ahead.
    CHUNK_BYTES = 8 * 1024
    # Bytes by which a strip's loads may stray before and after a row.
    MARGIN = 1024

cdef struct Plan:
    const Problem* problem
    const Reduction* how
    View image, result
    # Threads only ever set this, so they need no lock.
    bint* saw_nan
    Tiling tiling
    bint prefetches
    # Offsets in the scratch.
    i64 source, sums, row_divisors, lane_divisors

cdef struct State:
    Factors rows, lanes


cdef bint suits_strips(const Problem* problem, const Reduction* how) noexcept nogil:
    cdef const Axis* rows = &problem.axes[0]
    cdef const Axis* columns = &problem.axes[1]
    cdef i64 kernel = rows.kernel, stride = rows.stride
    cdef i64 cell = problem.channels * size_of(how.job.work)
    return (
        problem.rank == 2 and not rows.adaptive and not columns.adaptive
        and columns.kernel == kernel and columns.stride == stride
        and rows.dilation == columns.dilation == 1
        and (2 <= kernel <= 7 and kernel != 6 if stride <= 2 else kernel == stride <= 4)
        and columns.windows * stride >= kernel - stride
        and (problem.channels == 1 or (stride == 1 and cell <= 64))
        and 0 <= columns.before <= kernel
        and reach_of(columns, columns.windows) <= columns.size + 2 * kernel
        and (how.job.op == MAX or how.job.op == SUM) and how.job.work != I64
        and how.reading.transform == KEEP and not how.reading.zero_nans
        and (how.reading.src_kind == how.job.work or kernel > stride)
    )


cdef View scratch_view(const Plan* plan, char* data, const i64* counts) noexcept nogil:
    cdef View view = dense_view(data, &plan.tiling.order, counts, size_of(plan.how.job.work))
    view.end += SLACK
    return view


cdef void convert(const View* dst, const View* src, const i64* counts, Sweep job) noexcept nogil:
    cdef Nest nest
    nest_over(&nest, dst, src, counts, DIMS, -1)
    if job.src_kind == job.dst_kind:
        copy_nest(&nest, size_of(job.work))
    else:
        sweep_nest(&nest, &job)


cdef void pool_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef const Axis* axes = &plan.problem.axes[0]
    cdef Block tile = tile_at(&plan.tiling, index), cells = cells_under_tile(plan.problem, &tile)
    cdef Sweep writing = plan.how.job
    cdef i64 channels = plan.problem.channels, extent = 0
    cdef State* state = <State*>scratch
    cdef DivisorRule rule = plan.problem.divisor_rule
    cdef Strips job
    cdef int dim
    if plan.saw_nan[0]:
        return
    cdef View image = view_at(&plan.image, cells.start, DIMS), src = image
    cdef View result = view_at(&plan.result, tile.start, DIMS), dst = result
    for dim in range(DIMS):
        extent += (cells.count[dim] - 1) * image.strides[dim]
    if (
        plan.how.reading.src_kind != writing.work
        or image.data - image.begin < MARGIN or image.end - image.data < extent + MARGIN
    ):
        src = scratch_view(plan, scratch + plan.source, cells.count)
        convert(&src, &image, cells.count, plan.how.reading)
    writing.dst_kind = as_stored(plan.problem.result_kind, writing.work)
    if writing.dst_kind != writing.work:
        dst = scratch_view(plan, scratch + plan.sums, tile.count)
    job.op = writing.op
    job.work = writing.work
    job.identity = writing.identity
    job.flip = writing.flip
    job.kernel, job.stride, job.dilation = axes[0].kernel, axes[0].stride, channels
    job.first_row = tile.start[ROWS] * job.stride - axes[0].before - cells.start[ROWS]
    job.first_column = (
        (tile.start[COLUMNS] * job.stride - axes[1].before - cells.start[COLUMNS]) * channels
    )
    job.rows, job.columns = cells.count[ROWS], cells.count[COLUMNS] * channels
    job.row_divisors = NULL
    job.saw_nan = False
    if plan.how.divides:
        state.rows.items = scratch + plan.row_divisors
        state.lanes.items = scratch + plan.lane_divisors
        job.row_divisors = factors_for(
            &state.rows, &axes[0], rule, job.work, tile.start[ROWS], tile.count[ROWS], 1
        )
        job.lane_divisors = factors_for(
            &state.lanes, &axes[1], rule, job.work, tile.start[COLUMNS], tile.count[COLUMNS],
            channels
        )
        job.divisor = plan.problem.divisor if rule == FIXED else 1
    job.blocks = max(CHUNK_BYTES // max(src.strides[BATCH], 1), 1)
    # What comes next lies along the innermost dimension that is cut.
    dim = ROWS if plan.tiling.parts[ROWS] > 1 else BATCH
    dim = COLUMNS if plan.tiling.parts[COLUMNS] > 1 else dim
    cdef i64 ahead = (job.blocks if dim == BATCH else tile.count[dim]) * plan.prefetches
    job.dst_ahead = ahead * dst.strides[dim]
    job.src_ahead = ahead * src.strides[dim] * (1 if dim == BATCH else job.stride)
    cdef Span span = Span(
        dst.data, src.data, 0,
        tile.count[BATCH], dst.strides[BATCH], src.strides[BATCH], 0,
        tile.count[ROWS], dst.strides[ROWS], src.strides[ROWS], 0,
        tile.count[COLUMNS] * channels, 1, job.stride, 0, src.begin, src.end,
    )
    row_kernels().strips(&span, &job)
    if job.saw_nan:
        plan.saw_nan[0] = True
    if writing.dst_kind != writing.work:
        convert(&result, &dst, tile.count, writing)


cdef Status reduce_in_strips(
    const Problem* problem, const Reduction* how, Operands* operands
) noexcept nogil:
    cdef Block windows = whole(problem, True)
    cdef i64 size = size_of(how.job.work), stride = problem.axes[0].stride, scratch = 0
    cdef i64[DIMS] extent
    cdef Plan plan
    cdef int dim
    cdef bint saw_nan = False
    plan.problem, plan.how = problem, how
    plan.saw_nan = &saw_nan
    plan.image = array_view(problem, operands.first, False, size_of(problem.kind))
    plan.result = array_view(problem, operands.result, True, size_of(problem.result_kind))
    cdef double cost = (plan.image.end - plan.image.begin) + (plan.result.end - plan.result.begin)
    plan.prefetches = cost > CACHED_BYTES or plan.image.strides[BATCH] <= 4 * CHUNK_BYTES
    start_tiling(&plan.tiling, image_order(problem), windows.count)
    for dim in range(ROWS, DIMS):
        plan.tiling.scale[dim], plan.tiling.halo[dim] = stride, span_of(&problem.axes[0]) - stride
    plan.tiling.least[CHANNEL] = problem.channels
    plan.tiling.least[ROWS] = 3 * plan.tiling.halo[ROWS] // stride
    plan.tiling.least[COLUMNS] = 16 * 1024 // (size * problem.channels)
    # A converted tile passes through the scratch, where it should stay in the first cache.
    fit_shared_tiles(
        &plan.tiling, TILE_BYTES // size // (1 if size_of(problem.kind) == size else 6), cost
    )
    for dim in range(DIMS):
        extent[dim] = plan.tiling.step[dim] * plan.tiling.scale[dim] + plan.tiling.halo[dim]
    reserve(&scratch, sizeof(State) + MARGIN)
    plan.source = reserve(&scratch, volume(extent, DIMS) * size + MARGIN)
    plan.sums = reserve(&scratch, volume(plan.tiling.step, DIMS) * size + SLACK)
    plan.row_divisors = reserve(&scratch, factors_size(extent[ROWS]))
    plan.lane_divisors = reserve(&scratch, factors_size(extent[COLUMNS] * problem.channels))
    cdef Status status = run_tasks(Workload(
        pool_tile, &plan, plan.tiling.tiles, scratch, sizeof(State), cost, problem.interruptible
    ))
    return reduce_separably(problem, how, operands) if status == DONE and saw_nan else status
