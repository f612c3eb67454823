"""Plan a separable pool: how each axis is reduced, the tiles, and the scratch that they need."""

from .axis_passes cimport TAPS_PER_SWEEP, ladder_levels
from .divisors cimport factors_size
from .isa cimport row_kernels
from .items cimport ceil_div, clamp, size_of
from .jobs cimport KEEP, POWER, SLACK
from .parallel cimport reserve
from .problem cimport reach_of, span_of
from .tiling cimport (
    CHANNEL, MOST_DIMS, SPATIAL, Block, array_view, fit_shared_tiles, image_order, start_tiling,
    volume, whole,
)

cdef enum:
    TILE_BYTES = 24 * 1024
    SCAN_TILE_BYTES = 192 * 1024
    FEW_TILES = 8
    WIDE_TILE_CHANNELS = 2048
    LEAST_RUN_CELLS = 24


cdef bint has_long_runs(const Problem* problem) noexcept nogil:
    """Whether the last axis's windows are long stretches of cells that would leave lanes empty."""
    cdef const Axis* axis = &problem.axes[problem.rank - 1]
    return (
        8 * problem.channels <= row_kernels().vector_bytes and axis.dilation == 1
        and most_taps(axis) >= LEAST_RUN_CELLS and (axis.adaptive or axis.kernel < 8 * axis.stride)
    )


cdef Ending ending_for(const Problem* problem) noexcept nogil:
    cdef const Axis* axis = &problem.axes[problem.rank - 1]
    cdef bint compact = not axis.adaptive and reach_of(axis, axis.windows) <= 3 * axis.size + 64
    if problem.channels > 1:
        compact &= axis.stride == 1 and problem.channels < 16
        return PADDED_ROWS if compact else RUNS if has_long_runs(problem) else ACROSS_CHANNELS
    if not compact or (axis.windows < 4 and axis.kernel > 4):
        return RUNS
    return RUNS if axis.stride > 4 and 8 <= axis.kernel < 8 * axis.stride else PADDED_ROWS


cdef i64 longest_chain(const Problem* problem) noexcept nogil:
    """Bound the additions in a row that any result goes through."""
    cdef i64 longest = 0, taps
    cdef int axis
    for axis in range(problem.rank):
        taps = most_taps(&problem.axes[axis])
        if axis == problem.rank - 1 and problem.channels == 1:
            taps //= 1024
        elif axis == problem.rank - 1 and ending_for(problem) == RUNS:
            taps = taps * problem.channels // 512
        elif not scans(&problem.axes[axis]):
            taps //= TAPS_PER_SWEEP
        longest = max(longest, taps)
    return longest


cdef bint joins_last_axes(const Plan* plan) noexcept nogil:
    """Whether windows overlap too little for a pass per axis to save loads."""
    cdef const Axis* rows = &plan.problem.axes[plan.problem.rank - 2]
    cdef const Axis* columns = rows + 1
    cdef double taps = <double>most_taps(rows) * most_taps(columns)
    return (
        plan.ending == ACROSS_CHANNELS and plan.problem.channels * size_of(plan.problem.kind) >= 32
        and 0 < taps <= TAPS_PER_SWEEP and plan.how.reading.transform != POWER
        and (columns.adaptive or most_taps(columns) <= columns.stride + 1)
    )


cdef double choose_tiles(Plan* plan) noexcept nogil:
    """Cut the windows so that what the first pass leaves fits the cache, and return the cost."""
    cdef const Problem* problem = plan.problem
    cdef Tiling* tiling = &plan.tiling
    cdef Block windows = whole(problem, True)
    cdef int dim, last = SPATIAL + problem.rank - 1
    cdef double budget = TILE_BYTES * (4 if plan.joins_last_axes else 1)
    cdef double cost = (plan.image.end - plan.image.begin) + (plan.result.end - plan.result.begin)
    cdef bint shrunk = False
    cdef const Axis* axis
    start_tiling(tiling, image_order(problem), windows.count)
    tiling.least[CHANNEL] = 64
    # Parts of cells stream badly, so where windows are few, cut only enough to share the work.
    cdef i64 results = volume(windows.count, last + 1)
    if results < 64 * problem.channels:
        tiling.least[CHANNEL] = clamp(results // FEW_TILES, 64, WIDE_TILE_CHANNELS)
    for dim in range(SPATIAL, last + 1):
        axis = &problem.axes[dim - SPATIAL]
        cost *= 1 + clamp(min(most_taps(axis), axis.kernel) // axis.stride - 1, 0, 8) / 8.0
        if scans(axis) and (dim < last or plan.ending == ACROSS_CHANNELS):
            budget, tiling.least[dim] = SCAN_TILE_BYTES, ceil_div(span_of(axis), axis.stride)
        if shrunk or (dim == last and plan.stages):
            tiling.scale[dim] = ceil_div(axis.size, axis.windows) if axis.adaptive else axis.stride
            tiling.halo[dim] = 0 if axis.adaptive else min(span_of(axis), axis.size) - axis.stride
            if tiling.halo[dim] > 0:
                tiling.least[dim] = max(tiling.least[dim], 4 * (tiling.halo[dim] // axis.stride))
        shrunk |= not picks_cells(axis)
    if plan.how.reading.transform == POWER:
        cost *= 20
    fit_shared_tiles(tiling, budget / size_of(plan.how.job.work), cost)
    plan.visits = tiling[0]
    # A scan reads again the rows that the tile before it read, so go down while they are cached.
    if scans(&problem.axes[0]):
        for dim in range(1, last):
            plan.visits.order.at[dim] = tiling.order.at[dim + 1]
        plan.visits.order.at[last] = SPATIAL
    return cost


cdef void lay_out_scratch(Plan* plan) noexcept nogil:
    cdef const Problem* problem = plan.problem
    cdef const i64* step = plan.tiling.step
    cdef int dim, last = SPATIAL + problem.rank - 1
    cdef i64 size = size_of(plan.how.job.work), total = 0, row
    cdef i64[MOST_DIMS] extent
    cdef const Axis* axis
    cdef bint shrunk = False
    for dim in range(last + 1):
        extent[dim] = step[dim]
        if dim >= SPATIAL:
            axis = &problem.axes[dim - SPATIAL]
            if dim == last and plan.stages:
                extent[dim] = reach_of(axis, step[dim])
            elif shrunk:
                row = step[dim] * most_taps(axis) if axis.adaptive else reach_of(axis, step[dim])
                extent[dim] = max(min(row, axis.size), step[dim])
            shrunk |= not picks_cells(axis)
    plan.buffer_size = volume(extent, last + 1) * size
    row = extent[last] * extent[CHANNEL] * size
    plan.level_size = (min(max(row, <i64>LADDER_BYTES), plan.buffer_size) + 63) & ~63
    reserve(&total, sizeof(State))
    plan.buffers[0] = reserve(&total, plan.buffer_size)
    plan.buffers[1] = reserve(&total, plan.buffer_size)
    plan.padded = reserve(&total, plan.buffer_size * plan.stages)
    plan.ladder = reserve(&total, plan.level_size * (plan.levels + 1))
    plan.sums = reserve(&total, 2 * plan.buffer_size * plan.how.divides_by_count)
    plan.run_table = reserve(&total, 16 * step[last] * (plan.ending == RUNS))
    plan.row_divisors = reserve(&total, 8 * volume(step + SPATIAL, problem.rank) * plan.how.divides)
    plan.lane_divisors = reserve(&total, factors_size(step[last] * step[CHANNEL]))
    reserve(&total, SLACK)
    plan.scratch_size = total


cdef void plan_passes(
    Plan* plan, const Problem* problem, const Reduction* how, const Operands* operands
) noexcept nogil:
    cdef const Axis* last = &problem.axes[problem.rank - 1]
    plan.problem = problem
    plan.how = how
    plan.operands = operands
    plan.image = array_view(problem, operands.first, False, size_of(problem.kind))
    plan.result = array_view(problem, operands.result, True, size_of(problem.result_kind))
    plan.ending = ending_for(problem)
    plan.levels = ladder_levels(last.kernel) if plan.ending == PADDED_ROWS else 0
    plan.stages = plan.ending == PADDED_ROWS and (
        is_padded(last) or plan.levels or how.reading.src_kind != how.job.work
        or how.reading.transform != KEEP or how.reading.zero_nans
    )
    plan.joins_last_axes = joins_last_axes(plan)
    plan.cost = choose_tiles(plan)
    lay_out_scratch(plan)
    cdef double vectors = (plan.result.end - plan.result.begin) // size_of(problem.result_kind)
    vectors /= row_kernels().vector_bytes // size_of(how.job.work)
    plan.lines_per_vector = <i64>min((plan.image.end - plan.image.begin) / 64 / vectors + 0.5, 9.0)
