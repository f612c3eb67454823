"""Reduce one window at a time, cell by cell. The problem's channels are last.

This takes any geometry and dtype, and settles what the vector kernels leave: NaN ties, norms
that need scaling, and integer averages too wide for a double.
"""

from libc.math cimport INFINITY, NAN, fabs, pow, sqrt
from libc.string cimport memcpy

from .items cimport (
    F64, F32, Item, i128, is_real, read_integer, read_real, size_of, write_integer, write_real,
)
from .parallel cimport Workload, run_tasks
from .problem cimport (
    FIXED, PADDED, REDUCE_LP, REDUCE_MAX, REDUCE_MIN, VALID, divisor_factor, most_taps,
)
from .reducers cimport lowest_item
from .tiling cimport (
    BATCH, CHANNEL, SPATIAL, Tiling, View, advance, array_view, fit_shared_tiles, image_order,
    offset_of, start_tiling, tile_at, volume, whole,
)

ctypedef fused Number:
    double
    i128


cdef inline i64 find_extreme(
    const Problem* problem, Cells* cells, const char* plane, int kind, Number best
) noexcept nogil:
    """Return the position of the first extreme or NaN, or -1."""
    cdef i64 i, cell, winner = -1, pitch = problem.channels * size_of(kind)
    cdef Number value, sign = -1 if problem.reducer == REDUCE_MIN else 1
    while True:
        for i in range(cells.length):
            cell = cells.row + i * cells.step
            if Number is double:
                value = sign * read_real(plane + cell * pitch, kind)
                if value != value:
                    if problem.omit_nan:
                        continue
                    return cell
            else:
                value = sign * read_integer(plane + cell * pitch, kind)
            if value > best or winner < 0:
                best, winner = value, cell
        if not next_row(cells):
            return winner


cdef i64 write_extreme(
    const Problem* problem, Cells* cells, const char* plane, char* dst
) noexcept nogil:
    cdef int kind = problem.kind
    cdef Item identity
    cdef i64 winner
    if kind == F32:
        winner = find_extreme(problem, cells, plane, F32, <double>0)
    elif is_real(kind):
        winner = find_extreme(problem, cells, plane, kind, <double>0)
    else:
        winner = find_extreme(problem, cells, plane, kind, <i128>0)
    if winner >= 0:
        memcpy(dst, plane + winner * problem.channels * size_of(kind), size_of(kind))
    elif cells.total:
        write_real(dst, kind, NAN)
    else:
        identity = lowest_item(problem, kind, problem.reducer == REDUCE_MIN)
        memcpy(dst, identity.bytes, size_of(kind))
    return winner


cdef inline Number add_up(
    const Problem* problem, Cells* cells, const char* plane, i64* omitted, Number total
) noexcept nogil:
    cdef i64 i, pitch = problem.channels * size_of(problem.kind)
    cdef const char* item
    cdef Number value
    while True:
        for i in range(cells.length):
            item = plane + (cells.row + i * cells.step) * pitch
            if Number is double:
                value = read_real(item, problem.kind)
                if problem.omit_nan and value != value:
                    value, omitted[0] = 0, omitted[0] + 1
            else:
                value = read_integer(item, problem.kind)
            total += value
        if not next_row(cells):
            return total


cdef i128 divide_to_even(i128 total, i128 divisor) noexcept nogil:
    cdef bint negative = (total < 0) != (divisor < 0)
    total, divisor = max(total, -total), max(divisor, -divisor)
    cdef i128 quotient = total // divisor, twice_rest = 2 * (total % divisor)
    quotient += twice_rest > divisor or (twice_rest == divisor and quotient & 1 == 1)
    return -quotient if negative else quotient


cdef void write_mean(
    const Problem* problem, Cells* cells, const char* plane, const i64* window, char* dst
) noexcept nogil:
    cdef double total, divisor = 1
    cdef i64 omitted = 0
    cdef i128 exact
    cdef int axis
    for axis in range(problem.rank):
        divisor *= divisor_factor(&problem.axes[axis], problem.divisor_rule, window[axis])
    if not is_real(problem.result_kind):
        exact = problem.divisor if problem.divisor_rule == FIXED else <i128>min(divisor, 2.0 ** 125)
        exact = divide_to_even(add_up(problem, cells, plane, &omitted, <i128>0), exact)
        write_integer(dst, problem.result_kind, exact)
        return
    total = add_up(problem, cells, plane, &omitted, <double>0)
    if problem.divisor_rule == FIXED:
        divisor = problem.divisor
    elif problem.divisor_rule == VALID or problem.divisor_rule == PADDED:
        divisor -= omitted
    write_real(dst, problem.result_kind, NAN if 0 < omitted == cells.total else total / divisor)


cdef double norm_of(
    const Problem* problem, Cells* cells, const char* plane, double* largest
) noexcept nogil:
    """Return a window's norm, scaled by its `largest` magnitude so that no power overflows."""
    cdef i64 i, pitch = problem.channels * size_of(problem.kind)
    cdef double value, top = 0, total = 0, p = problem.p
    cdef bint has_nan = False
    while True:
        for i in range(cells.length):
            value = fabs(read_real(plane + (cells.row + i * cells.step) * pitch, problem.kind))
            has_nan |= value != value
            top = value if value > top else top
        if not next_row(cells):
            break
    largest[0] = top = NAN if has_nan and not problem.omit_nan else top
    if p == INFINITY or not 0 < top < INFINITY:
        return top
    while True:
        for i in range(cells.length):
            value = fabs(read_real(plane + (cells.row + i * cells.step) * pitch, problem.kind))
            # Below 1, a power cannot overflow, and a ratio that underflows may still matter.
            if value == value and p < 1:
                total += pow(value, p)
            elif value == value:
                value /= top
                total += value * value if p == 2 else value if p == 1 else pow(value, p)
        if not next_row(cells):
            break
    if p >= 1:
        return top * (sqrt(total) if p == 2 else total if p == 1 else pow(total, 1 / p))
    # The whole root could overflow although the norm fits.
    value = pow(total / pow(top, p), 0.25 / p)
    return top * value * value * value * value


cdef bint are_safe(const double* norms, i64 count, double smallest_safe) noexcept nogil:
    cdef i64 item
    for item in range(count):
        if not smallest_safe < norms[item] < INFINITY:
            return False
    return True


cdef void walk_block(
    const Problem* problem, const Operands* operands, const Block* windows, Selection selection
) noexcept nogil:
    cdef int dims = SPATIAL + problem.rank
    cdef View image = array_view(problem, operands.first, False, size_of(problem.kind))
    cdef View places = array_view(problem, NULL, True, 1)
    cdef Block at = windows[0]
    cdef i64 place, channel, winner, size = size_of(problem.result_kind)
    # Powers of a smaller norm may have lost digits below the range of a double.
    cdef double smallest_safe = pow(1e-290, 1 / problem.p) if selection == UNSAFE_NORMS else 0
    cdef i64 channels, row = windows.count[dims - 1]
    cdef bint skips_rows = selection == UNSAFE_NORMS and problem.result_kind == F64 and (
        problem.channels_last and windows.count[CHANNEL] == problem.channels
    )
    cdef double value
    cdef const char* plane
    cdef char* dst
    cdef Cells cells
    while True:
        place, channels = offset_of(&places, at.start, dims), windows.count[CHANNEL]
        if skips_rows and at.start[dims - 1] == windows.start[dims - 1] and are_safe(
            <const double*>operands.result + place, row * channels, smallest_safe
        ):
            at.start[dims - 1], channels = at.start[dims - 1] + row - 1, 0
        for channel in range(channels):
            dst = operands.result + (place + channel) * size
            if selection == NEGATIVE_INDICES and operands.indices[place + channel] >= 0:
                continue
            if selection == UNSAFE_NORMS:
                if smallest_safe < read_real(dst, problem.result_kind) < INFINITY:
                    continue
            find_cells(&cells, problem, &at.start[SPATIAL])
            plane = image.data + offset_of(&image, at.start, SPATIAL)
            plane += channel * image.strides[CHANNEL]
            if problem.reducer == REDUCE_MAX or problem.reducer == REDUCE_MIN:
                winner = write_extreme(problem, &cells, plane, dst)
                if operands.indices != NULL:
                    operands.indices[place + channel] = winner
            elif problem.reducer == REDUCE_LP:
                write_real(dst, problem.result_kind, norm_of(problem, &cells, plane, &value))
            else:
                write_mean(problem, &cells, plane, &at.start[SPATIAL], dst)
        if not (
            advance(at.start, windows, SPATIAL, dims) or advance(at.start, windows, BATCH, CHANNEL)
        ):
            return


cdef struct Plan:
    const Problem* problem
    const Operands* operands
    Tiling tiling


cdef void walk_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef Block tile = tile_at(&plan.tiling, index)
    walk_block(plan.problem, plan.operands, &tile, EVERY_WINDOW)


cdef Status walk_everything(const Problem* problem, Operands* operands) noexcept nogil:
    """Compute a max, min or average."""
    cdef Block windows = whole(problem, True)
    cdef double taps = 1
    cdef Plan plan
    cdef int axis
    for axis in range(problem.rank):
        taps *= most_taps(&problem.axes[axis])
    cdef double cost = 50 * (taps + 10) * volume(windows.count, SPATIAL + problem.rank)
    plan.problem, plan.operands = problem, operands
    start_tiling(&plan.tiling, image_order(problem), windows.count)
    fit_shared_tiles(&plan.tiling, 4096, cost)
    return run_tasks(Workload(
        walk_tile, &plan, plan.tiling.tiles, 0, 0, cost, problem.interruptible
    ))
