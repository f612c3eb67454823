"""Max, min, sum, average and lp pools: simplify the geometry, then choose how to reduce it."""

from libc.math cimport INFINITY, fabs
from libc.stdlib cimport free, malloc

from .axis_passes cimport TAPS_PER_SWEEP
from .box_filter cimport average_by_running_sums, suits_running_sums
from .exponents cimport exponent_of, is_moderate, reciprocal_of
from .isa cimport row_kernels
from .items cimport F64, ceil_div, clamp, i64, is_real, size_of
from .jobs cimport ABSOLUTE, KEEP, MAX, POWER, SQUARE
from .parallel cimport DONE, NO_MEMORY
from .pass_plan cimport Reduction, longest_chain
from .picking cimport LEAST_PICKED_ITEMS, Picking, plan_pool_picks, run_picks
from .problem cimport (
    FIXED, MOST_AXES, REDUCE_LP, REDUCE_MAX, REDUCE_MEAN, REDUCE_MIN, VALID, Axis, as_planes,
    data_taps, is_padded, most_taps, span_of,
)
from .reducers cimport as_stored, extreme_sweep, largest_sum, sum_sweep, sum_work
from .separable cimport reduce_separably
from .square cimport reduce_in_strips, suits_strips
from .tiling cimport SPATIAL, Block, volume, whole
from .walk cimport walk_everything

cdef enum:
    # A longer global pool goes in parts: threads share them, and rounding error stays small.
    GLOBAL_PART_ITEMS = 32768
    MOST_ROW_ITEMS = 2048
    MOST_ROW_CELLS = 64
    LEAST_PICKED_ROW_ITEMS = 5


cdef inline Axis blocks_of(i64 size, i64 kernel) noexcept nogil:
    return Axis(size, ceil_div(size, kernel), kernel, kernel, 1, 0, 0, 0, size, False)


cdef inline bint is_global(const Axis* axis) noexcept nogil:
    return (
        axis.windows == 1 and axis.kernel == axis.size and axis.before == 0 and axis.after >= 0
        and axis.dilation == 1 and not axis.adaptive
    )


cdef inline bint is_untouched(const Axis* axis) noexcept nogil:
    return axis.windows == axis.size and (axis.adaptive or (
        axis.kernel == 1 and axis.stride == 1 and axis.before == 0 and axis.after >= 0
    ))


cdef Problem simplified(const Problem* original) noexcept nogil:
    """Return the same pool with as few axes as can be, but at least two."""
    cdef Problem problem = as_planes(original)
    cdef Axis* axes = problem.axes
    cdef Axis axis
    cdef int number
    problem.rank = 0
    for number in range(original.rank):
        axis = original.axes[number]
        if axis.adaptive and axis.size % axis.windows == 0:
            axis = blocks_of(axis.size, axis.size // axis.windows)
        if not problem.rank and is_untouched(&axis):
            problem.batch *= axis.size
        elif problem.rank and is_global(&axis) and is_global(&axes[problem.rank - 1]):
            axis.size *= axes[problem.rank - 1].size
            axes[problem.rank - 1] = blocks_of(axis.size, axis.size)
        else:
            axes[problem.rank] = axis
            problem.rank += 1
    while problem.rank and is_untouched(&axes[problem.rank - 1]):
        problem.rank -= 1
        problem.channels *= axes[problem.rank].size
    while problem.rank < 2:
        axes[1], axes[0] = axes[0], blocks_of(1, 1)
        problem.rank += 1
    return problem


cdef bint has_empty_window(const Problem* problem) noexcept nogil:
    cdef i64 window
    cdef int axis
    for axis in range(problem.rank):
        for window in range(problem.axes[axis].windows if is_padded(&problem.axes[axis]) else 0):
            if not data_taps(&problem.axes[axis], window).count:
                return True
    return False


cdef void set_up_norm(Reduction* how, const Problem* problem, int work) noexcept nogil:
    cdef double p = problem.p
    # How many doublings the data's magnitudes can span, either way from 1.
    cdef double octaves = 1074 if problem.kind == F64 else 149
    cdef bint in_floats = problem.in_floats and work != F64
    how.job = sum_sweep(work if p == 1 or p == INFINITY or in_floats else F64)
    if p == INFINITY:
        how.job.op = MAX
    how.reading = how.job
    how.reading.transform = ABSOLUTE
    if p != 1 and p != INFINITY:
        how.reading.transform = SQUARE if p == 2 and not in_floats else POWER
        how.exponents[0], how.exponents[1] = exponent_of(p), reciprocal_of(p)
        how.reading.power, how.root = &how.exponents[0], &how.exponents[1]
        how.rescues = p * octaves > 950 and not in_floats


cdef void raise_cells_once(Problem* problem) noexcept nogil:
    """Where the first pass would read each cell many times, put a pass of single cells first."""
    cdef int axis
    if problem.rank == MOST_AXES or most_taps(&problem.axes[0]) <= problem.axes[0].stride:
        return
    for axis in range(problem.rank, 0, -1):
        problem.axes[axis] = problem.axes[axis - 1]
    problem.axes[0], problem.rank = blocks_of(1, 1), problem.rank + 1
    # Otherwise a view would stand in for the pass.
    problem.axes[0].adaptive = True


cdef bint set_up(Reduction* how, const Problem* problem, i64 chain) noexcept nogil:
    """Describe the reduction, or return False if vectors cannot give its exact result."""
    cdef double terms = 1, divisor = fabs(problem.divisor) if problem.divisor_rule == FIXED else 1
    cdef bint averages = problem.reducer == REDUCE_MEAN
    cdef int axis, work
    how.root = NULL
    how.rescues = False
    how.divides = averages and not problem.omit_nan
    how.divides_by_count = averages and problem.omit_nan
    if problem.reducer == REDUCE_MAX or problem.reducer == REDUCE_MIN:
        how.job = how.reading = extreme_sweep(problem)
        how.reading.src_kind = as_stored(problem.kind, how.job.work)
        return not (problem.omit_nan and has_empty_window(problem))
    for axis in range(problem.rank):
        terms *= most_taps(&problem.axes[axis])
        divisor *= problem.axes[axis].kernel if averages and problem.divisor_rule != FIXED else 1
    work = F64 if divisor > 2.0 ** 24 else sum_work(problem, terms, chain, averages)
    how.job = how.reading = sum_sweep(work)
    if problem.reducer == REDUCE_LP:
        if not is_moderate(problem.p):
            return False
        set_up_norm(how, problem, work)
    how.reading.src_kind = as_stored(problem.kind, how.job.work)
    how.reading.zero_nans = problem.omit_nan
    if how.divides_by_count:
        return problem.divisor_rule == VALID
    return not averages or is_real(problem.result_kind) or (
        max(largest_sum(problem, terms), divisor) <= 2.0 ** 51
    )


cdef i64 cells_per_row(const Problem* problem) noexcept nogil:
    """How many cells of a global pool to take as one, so that each sweep has enough to do."""
    cdef i64 cells, size = problem.axes[1].size
    cdef i64 most = min(MOST_ROW_ITEMS // problem.channels, <i64>MOST_ROW_CELLS, size // 16)
    for cells in range(most if problem.channels > 1 else 0, 1, -1):
        if size % cells == 0:
            return cells
    return 1


cdef Status pool_in_parts(
    const Problem* problem, const Reduction* how, Operands* operands, i64 part, i64 row
) noexcept nogil:
    """Do a global pool as a pool over parts of `part` rows, and a global pool of their results."""
    cdef Problem parts = problem[0], total = problem[0]
    cdef Reduction first = how[0], second = how[0]
    cdef Operands into_parts = operands[0], from_parts = operands[0]
    cdef i64 size = problem.axes[1].size, count = ceil_div(size // row, part) * row
    parts.channels *= row
    parts.axes[1], parts.result_kind = blocks_of(size // row, part), how.job.work
    first.divides = False
    first.root = NULL
    total.axes[1], total.kind = blocks_of(count, count), how.job.work
    if total.divisor_rule != FIXED:
        total.divisor_rule, total.divisor = FIXED, size
    second.reading = how.job
    into_parts.result = <char*>malloc(
        problem.batch * count * problem.channels * size_of(how.job.work)
    )
    if into_parts.result == NULL:
        return NO_MEMORY
    from_parts.first = into_parts.result
    cdef Status status = reduce_separably(&parts, &first, &into_parts)
    if status == DONE:
        status = reduce_separably(&total, &second, &from_parts)
    free(into_parts.result)
    return status


cdef bint suits_picks(const Problem* problem, const Reduction* how) noexcept nogil:
    """Whether windows are short and overlap little, so that permuting beats shifted loads."""
    cdef const Axis* axis = &problem.axes[problem.rank - 1]
    cdef Block cells = whole(problem, False)
    cdef i64 apart, taps = most_taps(axis), size = max(size_of(how.job.work), 4)
    cdef i64 reach = (taps if axis.adaptive else min(span_of(axis), axis.size)) * problem.channels
    # With channels, the other way takes adaptive windows one by one.
    cdef i64 vectors = 4 if axis.adaptive and problem.channels > 1 else 1
    if (
        how.reading.transform != KEEP or how.reading.zero_nans
        or reach > vectors * row_kernels().vector_bytes // size
        or volume(cells.count, SPATIAL + problem.rank) < LEAST_PICKED_ITEMS
    ):
        return False
    if is_untouched(&problem.axes[0]) and problem.channels == 1 and axis.dilation == 1:
        # With no rows to share the permutations, windows of over half a vector are better as runs.
        apart = axis.size // axis.windows if axis.adaptive else axis.stride
        if min(taps, apart) >= max(8, row_kernels().vector_bytes // size // 2 + 1):
            return False
    if axis.adaptive:
        return True
    if axis.windows * problem.channels < LEAST_PICKED_ROW_ITEMS:
        return False
    if axis.stride == 1:
        # Only here does no other method keep a divisor for each lane at hand.
        return how.divides and taps <= 5 and is_untouched(&problem.axes[0]) and problem.rank == 2
    # Narrow integers have more lanes elsewhere, if those lanes can be filled.
    if size_of(how.job.work) < 4 and problem.channels == 1 and axis.stride <= 4:
        return False
    return taps <= 2 * axis.stride + 1


cdef Status pool(const Problem* problem, Operands* operands) noexcept nogil:
    cdef Problem simple = simplified(problem)
    cdef Reduction how
    cdef i64 size = simple.axes[1].size, part = GLOBAL_PART_ITEMS, row, chain = size // part // 1024
    if simple.rank == 2 and is_untouched(&simple.axes[0]) and is_global(&simple.axes[1]):
        row = cells_per_row(&simple)
        if simple.channels > 1:
            part = clamp(part // simple.channels, 256, 1024)
            chain = (size // part + row) // TAPS_PER_SWEEP
        if (size > 2 * part or row > 1) and set_up(&how, &simple, chain):
            if not how.rescues and not how.divides_by_count:
                return pool_in_parts(&simple, &how, operands, part, row)
    if not set_up(&how, &simple, longest_chain(&simple)):
        return walk_everything(&simple, operands)
    if suits_running_sums(&simple, &how):
        return average_by_running_sums(&simple, &how, operands)
    cdef Picking picking
    if suits_picks(&simple, &how) and plan_pool_picks(
        &picking, &simple, &how.reading, how.divides, operands
    ) < INFINITY:
        return run_picks(&picking)
    if suits_strips(&simple, &how):
        return reduce_in_strips(&simple, &how, operands)
    if how.reading.transform == POWER and not how.reading.power.whole:
        raise_cells_once(&simple)
    return reduce_separably(&simple, &how, operands)
