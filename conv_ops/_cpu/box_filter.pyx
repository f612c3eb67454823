"""Two-axis averages of integers at stride 1, in one pass. The problem's channels are last."""

from libc.string cimport memset

from .divisors cimport Factors, factors_for, factors_size
from .isa cimport row_kernels
from .items cimport i64, is_real, size_of
from .jobs cimport SLACK, Running, Span
from .parallel cimport Workload, reserve, run_tasks
from .problem cimport FIXED, Axis, DivisorRule
from .reducers cimport largest_sum
from .tiling cimport (
    BATCH, CHANNEL, SPATIAL, Block, Tiling, View, array_view, cells_under_tile, fit_shared_tiles,
    image_order, start_tiling, tile_at, view_at, whole,
)

cdef enum:
    ROWS = SPATIAL
    COLUMNS = SPATIAL + 1
    DIMS = SPATIAL + 2
    TILE_ITEMS = 1 << 20
    # The column sums of this many items stay in the first cache.
    ROW_ITEMS = 4096
    # Shorter rows are quicker in strips, or for a window too large for those, axis by axis.
    LEAST_ROW_ITEMS = 48

cdef struct Plan:
    const Problem* problem
    int work
    View image, result
    Tiling tiling
    # Offsets in the scratch, and the zeros that come before a row's sums.
    i64 sums, row_divisors, lane_divisors, margin, sums_size

cdef struct State:
    Factors rows, lanes


cdef bint suits_running_sums(const Problem* problem, const Reduction* how) noexcept nogil:
    cdef const Axis* axis
    cdef int number
    if problem.rank != 2 or is_real(problem.kind) or not how.divides:
        return False
    for number in range(2):
        axis = &problem.axes[number]
        if (
            axis.adaptive or axis.stride > 1 or axis.dilation > 1
            or not 1 < axis.kernel <= axis.windows
        ):
            return False
    return (
        largest_sum(problem, <double>problem.axes[0].kernel * axis.kernel) <= 2.0 ** 51
        and 2 * problem.channels * size_of(how.job.work) <= row_kernels().vector_bytes
        and axis.windows * problem.channels >= LEAST_ROW_ITEMS * (1 if axis.kernel > 7 else 8)
        and row_kernels().vector_bytes >= 32
    )


cdef void average_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef const Axis* axes = &plan.problem.axes[0]
    cdef Block tile = tile_at(&plan.tiling, index), cells = cells_under_tile(plan.problem, &tile)
    cdef i64 channels = plan.problem.channels
    cdef State* state = <State*>scratch
    cdef DivisorRule rule = plan.problem.divisor_rule
    cdef Running job
    cdef View src = view_at(&plan.image, cells.start, DIMS)
    cdef View dst = view_at(&plan.result, tile.start, DIMS)
    job.work, job.src_kind, job.dst_kind = plan.work, plan.problem.kind, plan.problem.result_kind
    job.height, job.width, job.channels = axes[0].kernel, axes[1].kernel, channels
    job.rows, job.columns = cells.count[ROWS], cells.count[COLUMNS] * channels
    job.first_row = tile.start[ROWS] - axes[0].before - cells.start[ROWS]
    job.first_column = cells.start[COLUMNS] + axes[1].before - tile.start[COLUMNS]
    job.first_column *= channels if job.columns else 0
    memset(scratch + plan.sums, 0, plan.sums_size)
    job.sums = scratch + plan.sums + plan.margin
    state.rows.items = scratch + plan.row_divisors
    state.lanes.items = scratch + plan.lane_divisors
    job.row_divisors = factors_for(
        &state.rows, &axes[0], rule, job.work, tile.start[ROWS], tile.count[ROWS], 1
    )
    job.lane_divisors = factors_for(
        &state.lanes, &axes[1], rule, job.work, tile.start[COLUMNS], tile.count[COLUMNS], channels
    )
    job.divisor = plan.problem.divisor if rule == FIXED else 1
    cdef Span span = Span(
        dst.data, src.data, 0,
        tile.count[BATCH], dst.strides[BATCH], src.strides[BATCH], 0,
        tile.count[ROWS], dst.strides[ROWS], src.strides[ROWS], 0,
        tile.count[COLUMNS] * channels, 1, 1, 0, src.begin, src.end,
    )
    row_kernels().running(&span, &job)


cdef Status average_by_running_sums(
    const Problem* problem, const Reduction* how, Operands* operands
) noexcept nogil:
    cdef Block windows = whole(problem, True)
    cdef i64 scratch = 0, cell = problem.channels * size_of(how.job.work)
    cdef i64 width = problem.axes[1].kernel
    cdef Plan plan
    cdef Tiling* tiling = &plan.tiling
    plan.problem = problem
    plan.work = how.job.work
    plan.image = array_view(problem, operands.first, False, size_of(problem.kind))
    plan.result = array_view(problem, operands.result, True, size_of(problem.result_kind))
    cdef double cost = 8.0 * (plan.result.end - plan.result.begin) / size_of(problem.result_kind)
    start_tiling(tiling, image_order(problem), windows.count)
    tiling.least[CHANNEL], tiling.least[ROWS] = problem.channels, 4 * problem.axes[0].kernel
    tiling.least[COLUMNS] = tiling.most[COLUMNS] = min(
        max(ROW_ITEMS // problem.channels, 4 * width), windows.count[COLUMNS]
    )
    fit_shared_tiles(tiling, TILE_ITEMS, cost)
    plan.margin = (width * cell + SLACK + 63) & ~63
    plan.sums_size = plan.margin + (tiling.step[COLUMNS] + width) * cell + SLACK
    reserve(&scratch, sizeof(State))
    plan.lane_divisors = reserve(&scratch, factors_size(tiling.step[COLUMNS] * problem.channels))
    cdef i64 zeroed = scratch
    plan.sums = reserve(&scratch, plan.sums_size)
    plan.row_divisors = reserve(&scratch, factors_size(tiling.step[ROWS]))
    return run_tasks(Workload(
        average_tile, &plan, tiling.tiles, scratch, zeroed, cost, problem.interruptible
    ))
