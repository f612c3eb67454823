"""The lp pool and its gradient, each tried first in the narrowest type that is likely to hold it.

The gradient is sign(x) |x| ** (p - 1) times a spread of grad * y ** (1 - p). A task takes a few
images, or a band of one image's first axis, and runs a pool and an average's gradient on that
alone. Where floats could overflow it does so again in doubles. Where even those could, or the
data is not finite, the scaled walk does the call instead.
"""

from libc.math cimport fabs
from libc.string cimport memset

from .exponents cimport exponent_of
from .isa cimport row_kernels
from .items cimport F32, F64, ceil_div, clamp, i64, is_real, size_of
from .jobs cimport Slopes, Span
from .parallel cimport DONE, NO_MEMORY, Workload, reserve, run_tasks
from .pool cimport pool
from .problem cimport (
    FIXED, REDUCE_LP, Axis, Driver, Range, as_planes, cells_under, most_overlap, span_of,
    windows_over,
)
from .scatter cimport lp_backward_by_windows
from .shares cimport avg_pool_backward
from .tiling cimport (
    BATCH, CHANNEL, SPATIAL, Block, Tiling, fit_shared_tiles, order_of, start_tiling, tile_at,
    volume, whole,
)

cdef enum:
    TILE_CELLS = 16 * 1024
    NORMS_PER_CHECK = 32 * 1024
    # The gradient and each power stay within this many doublings of 1.
    FLOAT_OCTAVES = 56
    DOUBLE_OCTAVES = 480

cdef struct Outcome:
    bint out_of_range, out_of_memory

cdef struct Plan:
    Problem problem
    const Operands* operands
    Outcome* outcome
    Tiling tiling
    # The items at one position of the first axis.
    i64 row_cells, row_windows
    # Offsets in the scratch.
    i64 shares, sums

cdef struct Check:
    Slopes job
    const char* norms
    i64 count
    Outcome* outcome


cdef inline bint suits_floats(const Problem* problem) noexcept nogil:
    return problem.result_kind != F64 and 0.25 <= problem.p <= 8 and problem.p != 1


cdef inline double float_norm_limit(double p) noexcept nogil:
    """Between this and its reciprocal, a norm lost nothing to the range of a float."""
    return 2.0 ** (96 / max(p, 1.0))


cdef bint slopes_fit(Slopes job, char* dst, const char* src, i64 count) noexcept nogil:
    cdef Span span
    span.dst, span.src, span.width = dst, src, count
    row_kernels().slopes(&span, &job)
    return not job.out_of_range


cdef void check_norms(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Check* check = <const Check*>shared
    cdef i64 start = index * NORMS_PER_CHECK, count = min(check.count - start, <i64>NORMS_PER_CHECK)
    if not slopes_fit(check.job, NULL, check.norms + start * size_of(check.job.src_kind), count):
        check.outcome.out_of_range = True


cdef Status lp_pool(const Problem* problem, Operands* operands) noexcept nogil:
    if not suits_floats(problem):
        return pool(problem, operands)
    cdef Problem hopeful = problem[0]
    cdef Block windows = whole(problem, True)
    cdef Outcome outcome = Outcome(False, False)
    cdef Check check
    hopeful.in_floats = True
    cdef Status status = pool(&hopeful, operands)
    if status != DONE:
        return status
    memset(&check, 0, sizeof(check))
    check.job.work, check.job.src_kind = F32, problem.result_kind
    check.job.src_limit, check.outcome = float_norm_limit(problem.p), &outcome
    check.norms, check.count = operands.result, volume(windows.count, SPATIAL + problem.rank)
    status = run_tasks(Workload(
        check_norms, &check, ceil_div(check.count, NORMS_PER_CHECK), 0, 0, 2.0 * check.count,
        problem.interruptible,
    ))
    return pool(problem, operands) if status == DONE and outcome.out_of_range else status


cdef Axis part_of(const Axis* axis, Range cells, Range windows) noexcept nogil:
    """Return the axis that some of its windows make with some of its cells."""
    cdef Axis part = axis[0]
    part.size, part.windows = cells.stop - cells.start, windows.stop - windows.start
    part.before += cells.start - windows.start * axis.stride
    part.after += axis.size - cells.stop
    part.low = clamp(max(axis.low - cells.start, -part.before), 0, part.size)
    part.high = clamp(axis.high - cells.start, part.low, part.size)
    return part


cdef void run_part(
    const Plan* plan, Driver driver, const Problem* part, const char* src, char* dst
) noexcept nogil:
    cdef Operands operands = Operands(src, NULL, NULL, dst, NULL, -1)
    if driver(part, &operands) != DONE:
        plan.outcome.out_of_memory = True


cdef bint differentiate(const Plan* plan, char* scratch, i64 index, int work) noexcept nogil:
    """Do a tile in the type `work`, and return whether everything was within its range."""
    cdef const Axis* axis = &plan.problem.axes[0]
    cdef Block tile = tile_at(&plan.tiling, index)
    cdef Problem part = plan.problem
    cdef int kind = part.kind
    cdef double p = part.p
    cdef Range band = Range(tile.start[SPATIAL], tile.start[SPATIAL] + tile.count[SPATIAL])
    cdef Range windows = Range(0, axis.windows), under = band
    if tile.count[SPATIAL] < axis.size:
        windows = windows_over(axis, band.start, tile.count[SPATIAL])
        under = cells_under(axis, windows.start, windows.stop - windows.start)
    cdef i64 row_size = plan.row_cells * size_of(kind), image = tile.start[BATCH]
    cdef i64 offset = (image * axis.size + band.start) * row_size
    cdef i64 cells = tile.count[BATCH] * tile.count[SPATIAL] * plan.row_cells
    cdef const char* x = plan.operands.second + offset
    cdef const char* shares = plan.operands.first + (
        (image * axis.windows + windows.start) * plan.row_windows * size_of(kind)
    )
    cdef char* norms = scratch + plan.shares
    cdef char* sums = scratch + plan.sums
    cdef double limit = 2.0 ** (FLOAT_OCTAVES if work == F32 else DOUBLE_OCTAVES)
    cdef double base_limit = limit ** (1 / max(fabs(p - 1), 0.5))
    if windows.stop <= windows.start or under.stop <= under.start:
        memset(plan.operands.result + offset, 0, cells * size_of(kind))
        return True
    part.batch, part.result_kind, part.interruptible = tile.count[BATCH], work, False
    part.in_floats = suits_floats(&part)
    if part.in_floats:
        base_limit = min(base_limit, float_norm_limit(p))
    if p != 1:
        part.axes[0], part.reducer = part_of(axis, under, windows), REDUCE_LP
        run_part(plan, pool, &part, x + (under.start - band.start) * row_size, norms)
        if not slopes_fit(
            Slopes(work, work, work, kind, shares, exponent_of(1 - p), False, base_limit, limit),
            norms, norms, part.batch * part.axes[0].windows * plan.row_windows,
        ):
            return False
        shares, part.kind = norms, work
    part.axes[0], part.divisor_rule, part.divisor = part_of(axis, band, windows), FIXED, 1
    run_part(plan, avg_pool_backward, &part, shares, sums)
    return slopes_fit(
        Slopes(work, kind, kind, work, sums, exponent_of(p - 1), False, base_limit, 0),
        plan.operands.result + offset, x, cells,
    )


cdef void differentiate_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    if plan.outcome.out_of_range:
        return
    if plan.problem.kind != F64 and differentiate(plan, scratch, index, F32):
        return
    if not differentiate(plan, scratch, index, F64):
        plan.outcome.out_of_range = True


cdef bint can_factor(const Problem* problem) noexcept nogil:
    cdef int axis
    for axis in range(problem.rank):
        # A spread would list more taps than there are cells.
        if problem.axes[axis].kernel > 4 * problem.axes[axis].size:
            return False
    return 1 / 64.0 <= problem.p <= 64 and is_real(problem.kind)


cdef Status lp_pool_backward(const Problem* problem, Operands* operands) noexcept nogil:
    if not can_factor(problem):
        return lp_backward_by_windows(problem, operands)
    cdef Outcome outcome = Outcome(False, False)
    cdef Plan plan
    plan.problem, plan.operands, plan.outcome = as_planes(problem), operands, &outcome
    cdef const Axis* axis = &plan.problem.axes[0]
    cdef Block cells = whole(&plan.problem, False), windows = whole(&plan.problem, True)
    cdef i64 scratch = 0, channels = plan.problem.channels
    cdef double cost = 30.0 * volume(cells.count, SPATIAL + problem.rank)
    cdef int number
    for number in range(problem.rank):
        cost *= min(most_overlap(&problem.axes[number]), problem.axes[number].kernel)
    plan.row_cells = channels * volume(&cells.count[SPATIAL + 1], problem.rank - 1)
    plan.row_windows = channels * volume(&windows.count[SPATIAL + 1], problem.rank - 1)
    cells.count[CHANNEL] = 1
    start_tiling(&plan.tiling, order_of(b"noc", 3, 1), cells.count)
    plan.tiling.least[SPATIAL] = 8 * min(span_of(axis), axis.size)
    fit_shared_tiles(&plan.tiling, <double>TILE_CELLS / plan.row_cells, cost / 4)
    cdef i64 images = plan.tiling.step[BATCH], rows = plan.tiling.step[SPATIAL]
    plan.sums = reserve(&scratch, 8 * images * rows * plan.row_cells)
    rows = axis.windows if rows == axis.size else rows // axis.stride + 1 + most_overlap(axis)
    plan.shares = reserve(&scratch, 8 * images * rows * plan.row_windows)
    cdef Status status = run_tasks(Workload(
        differentiate_tile, &plan, plan.tiling.tiles, scratch, 0, cost, problem.interruptible
    ))
    if status == DONE and outcome.out_of_range:
        return lp_backward_by_windows(problem, operands)
    return NO_MEMORY if status == DONE and outcome.out_of_memory else status
