"""Gradients and unpooling whose targets depend on the data, so that they must scatter.

A task owns a band of the image's first axis. It visits the windows over that band in row-major
order and writes inside the band only, so no cell has two writers and the order of sums is fixed.
"""

from libc.math cimport INFINITY, copysign, fabs, pow
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from .items cimport F32, F64, I64, ceil_div, i64, is_real, read_real, size_of
from .jobs cimport SLACK, Span, Sweep
from .isa cimport row_kernels
from .parallel cimport BAD_INDEX, DONE, Workload, run_tasks, thread_count
from .problem cimport (
    FIXED, Axis, Range, Taps, as_planes, data_taps, divisor_factor, most_overlap, most_taps,
    span_of, windows_over,
)
from .reducers cimport LONGEST_FLOAT32_CHAIN, sum_sweep
from .tiling cimport (
    BATCH, CHANNEL, SPATIAL, Block, Tiling, advance, fit_shared_tiles, kernel_of, order_of, start_tiling,
    tile_at, volume, whole,
)
from .walk cimport Cells, find_cells, next_row, norm_of

cdef enum:
    TILE_BYTES = 32 * 1024
    MOST_DISTANCES = 64 * 1024

ctypedef fused Sum:
    float
    double
    uint64_t

ctypedef fused Bits:
    uint8_t
    int16_t
    int32_t
    int64_t

# One image's band: its flat cells [low, high), and where cell 0 would be in the sums.
cdef struct Band:
    i64 image, low, high
    Block windows
    char* sums
    # For each flat distance from a window's origin: 1 + how far along the last axis the tap at
    # that distance lies, or 0 for none. Longer distances are not listed.
    const uint8_t* tap_columns
    i64 distances

ctypedef void (*Visit)(const Problem*, Operands*, const Band*, int work) noexcept nogil

cdef struct Plan:
    Problem problem
    Operands* operands
    Visit visit
    int work
    bint visits_every_window
    Tiling tiling
    i64 row_cells, distances, sums


cdef inline i64 first_place(const Problem* problem, const Band* band) noexcept nogil:
    """Return the item at which the band's first window starts in a pooled array."""
    cdef i64 row = band.image * problem.axes[0].windows + band.windows.start[SPATIAL]
    return row * volume(&band.windows.count[SPATIAL + 1], problem.rank - 1) * problem.channels


cdef inline bint holds(const Axis* axis, Taps taps, i64 position) noexcept nogil:
    cdef uint64_t offset = position - taps.first
    if axis.dilation == 1:
        return offset < <uint64_t>taps.count
    return offset % axis.dilation == 0 and offset // axis.dilation < <uint64_t>taps.count


cdef bint in_window(const Problem* problem, const i64* window, i64 index) noexcept nogil:
    cdef const Axis* axis
    cdef int number
    for number in range(problem.rank - 1, -1, -1):
        axis = &problem.axes[number]
        if index < 0 or not axis.size:
            return False
        if not holds(axis, data_taps(axis, window[number]), index % axis.size):
            return False
        index //= axis.size
    return index == 0


cdef void list_tap_columns(const Problem* problem, uint8_t* columns, i64 distances) noexcept nogil:
    cdef Block taps = kernel_of(problem), at = taps
    cdef int axis, last = problem.rank - 1
    cdef i64 distance
    while True:
        distance = 0
        for axis in range(problem.rank):
            distance = distance * problem.axes[axis].size + at.start[axis] * problem.axes[axis].dilation
        if distance < distances:
            columns[distance] = 1 + at.start[last] * problem.axes[last].dilation
        if not advance(at.start, &taps, 0, problem.rank):
            return


cdef i64 listed_distances(const Problem* problem) noexcept nogil:
    """How much of the table of tap columns is worth building."""
    cdef Block taps = kernel_of(problem), windows = whole(problem, True)
    cdef double farthest = 0
    cdef int axis
    for axis in range(problem.rank):
        if problem.axes[axis].adaptive or span_of(&problem.axes[axis]) > 255:
            return 0
        farthest = farthest * problem.axes[axis].size + span_of(&problem.axes[axis]) - 1
    if problem.trusted_indices or volume(taps.count, problem.rank) > volume(windows.count, SPATIAL + problem.rank):
        return 0
    return <i64>min(farthest + 1, <double>MOST_DISTANCES)


cdef i64 row_origin(const Problem* problem, const i64* window, bint* inside) noexcept nogil:
    """Return the flat position of a row's first window, and whether only the first and last axes
    can put one of its taps off the data."""
    cdef const Axis* axis
    cdef uint64_t origin = 0
    cdef int number, last = problem.rank - 1
    cdef i64 start
    inside[0] = True
    for number in range(last + 1):
        axis = &problem.axes[number]
        start = (window[number] * axis.stride if number < last else 0) - axis.before
        origin = origin * axis.size + start
        if number < last and (number or axis.high - axis.low < axis.size or start > axis.size or start < -255):
            inside[0] &= axis.low <= start and start + span_of(axis) <= axis.high
    return origin


cdef inline void add_at_indices_as(
    const Problem* problem, Operands* operands, const Band* band, Sum* sums, int kind, i64 channels
) noexcept nogil:
    cdef int last = problem.rank - 1
    cdef Axis inner = problem.axes[last]
    cdef i64 place = first_place(problem, band), window, channel, index, origin, column
    cdef i64 low = band.low, high = band.high, start = band.windows.start[SPATIAL + last]
    cdef uint64_t distance, distances
    cdef const uint8_t* tap_columns = band.tap_columns
    cdef const i64* indices = <const i64*>operands.second
    cdef const char* grad = operands.first
    cdef bint checks = not problem.trusted_indices, inside, owned
    cdef Block at = band.windows
    while True:
        origin = row_origin(problem, &at.start[SPATIAL], &inside)
        distances = band.distances if inside else 0
        for window in range(start, start + band.windows.count[SPATIAL + last]):
            column = window * inner.stride - inner.before - 1 - inner.low
            for channel in range(channels):
                index = indices[place]
                owned, distance = low <= index < high, <uint64_t>index - origin - window * inner.stride
                # The table proves most indices right with no division; the rest are worked out.
                if checks and not (
                    owned and distance < distances and tap_columns[distance]
                    and <uint64_t>(column + tap_columns[distance]) < <uint64_t>(inner.high - inner.low)
                ):
                    at.start[SPATIAL + last] = window
                    if index != -1 and not in_window(problem, &at.start[SPATIAL], index):
                        operands.bad_index = index
                if owned and Sum is uint64_t:
                    sums[index * channels + channel] += (<const Sum*>grad)[place]
                elif owned:
                    sums[index * channels + channel] += <Sum>read_real(grad + place * size_of(kind), kind)
                place += 1
        if not advance(at.start, &band.windows, SPATIAL, SPATIAL + last):
            return


cdef void add_at_indices(const Problem* problem, Operands* operands, const Band* band, int work) noexcept nogil:
    cdef int kind = problem.kind
    if kind == F32 and work == F32 and problem.channels == 1:
        add_at_indices_as(problem, operands, band, <float*>band.sums, F32, 1)
    elif kind == F32 and work == F32:
        add_at_indices_as(problem, operands, band, <float*>band.sums, F32, problem.channels)
    elif work == F32:
        add_at_indices_as(problem, operands, band, <float*>band.sums, kind, problem.channels)
    elif work == F64:
        add_at_indices_as(problem, operands, band, <double*>band.sums, kind, problem.channels)
    else:
        add_at_indices_as(problem, operands, band, <uint64_t*>band.sums, kind, problem.channels)


cdef void assign_at_indices_as(
    const Problem* problem, Operands* operands, const Band* band, Bits* image
) noexcept nogil:
    cdef i64 place = first_place(problem, band), _window, channel, index
    cdef i64 channels = problem.channels, low = band.low, high = band.high
    cdef const i64* indices = <const i64*>operands.second
    cdef const Bits* values = <const Bits*>operands.first
    cdef Block cells = whole(problem, False)
    cdef i64 total = volume(&cells.count[SPATIAL], problem.rank)
    for _window in range(volume(&band.windows.count[SPATIAL], problem.rank)):
        for channel in range(channels):
            index = indices[place]
            if low <= index < high:
                image[index * channels + channel] = values[place]
            elif not -1 <= index < total:
                operands.bad_index = index
            place += 1


cdef void assign_at_indices(const Problem* problem, Operands* operands, const Band* band, int work) noexcept nogil:
    if size_of(work) == 1:
        assign_at_indices_as(problem, operands, band, <uint8_t*>band.sums)
    elif size_of(work) == 2:
        assign_at_indices_as(problem, operands, band, <int16_t*>band.sums)
    elif size_of(work) == 4:
        assign_at_indices_as(problem, operands, band, <int32_t*>band.sums)
    else:
        assign_at_indices_as(problem, operands, band, <int64_t*>band.sums)


cdef void share_out(
    const Problem* problem, const Band* band, Cells* cells, const char* plane, double* sums, double grad
) noexcept nogil:
    """Add one window's gradient to its cells: by the norm's slopes, or with no `plane` whole."""
    cdef i64 i, cell, pitch = problem.channels * size_of(problem.kind)
    cdef double value, share = grad, p = problem.p, largest = 0
    cdef double norm = norm_of(problem, cells, plane, &largest) if plane != NULL else 0
    cdef bint given = False
    while True:
        for i in range(cells.length):
            cell = cells.row + i * cells.step
            if plane != NULL:
                value = read_real(plane + cell * pitch, problem.kind)
                if value == 0 or (p == INFINITY and (given or not (fabs(value) == largest or value != value))):
                    continue
                given = True
                if p == 2:
                    share = grad * (value / norm)
                else:
                    share = grad * (copysign(1, value) if value == value else value)
                    if p != 1 and p != INFINITY:
                        share *= pow(fabs(value) / norm, p - 1)
            if band.low <= cell < band.high:
                sums[cell * problem.channels] += share
        if not next_row(cells):
            return


cdef void share_windows(const Problem* problem, Operands* operands, const Band* band, int work) noexcept nogil:
    cdef i64 place = first_place(problem, band), channel, size = size_of(problem.kind)
    cdef Block at = band.windows, image = whole(problem, False)
    cdef i64 image_items = volume(&image.count[CHANNEL], problem.rank + 1)
    cdef const char* plane = NULL
    cdef double divisor = 1
    cdef Cells cells
    cdef int axis
    while True:
        find_cells(&cells, problem, &at.start[SPATIAL])
        if operands.second == NULL:
            divisor = problem.divisor if problem.divisor_rule == FIXED else 1
            for axis in range(problem.rank):
                divisor *= divisor_factor(&problem.axes[axis], problem.divisor_rule, at.start[SPATIAL + axis])
        for channel in range(problem.channels):
            if operands.second != NULL:
                plane = operands.second + (band.image * image_items + channel) * size
            share_out(
                problem, band, &cells, plane, <double*>band.sums + channel,
                read_real(operands.first + place * size, problem.kind) / divisor,
            )
            place += 1
        if not advance(at.start, &band.windows, SPATIAL, SPATIAL + problem.rank):
            return


cdef void scatter_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef const Problem* problem = &plan.problem
    cdef const Axis* axis = &problem.axes[0]
    cdef Block tile = tile_at(&plan.tiling, index)
    cdef i64 start = tile.start[SPATIAL], rows = min(tile.count[SPATIAL], axis.size), image
    cdef i64 row_items = plan.row_cells * problem.channels, items = tile.count[BATCH] * rows * row_items
    cdef char* result = plan.operands.result + (tile.start[BATCH] * axis.size + start) * row_items * size_of(problem.kind)
    cdef bint converts = is_real(plan.work) and plan.work != problem.kind
    cdef char* sums = scratch + plan.sums if converts else result
    cdef Range windows = Range(0, axis.windows)
    cdef Band band
    band.tap_columns, band.distances = <uint8_t*>scratch, plan.distances
    if plan.distances and not scratch[0]:
        list_tap_columns(problem, <uint8_t*>scratch, plan.distances)
    # The outermost bands also take the windows beyond them, whose indices need checking.
    if not plan.visits_every_window and start > 0:
        windows.start = windows_over(axis, start, rows).start
    if not plan.visits_every_window and start + rows < axis.size:
        windows.stop = windows_over(axis, start, rows).stop
    band.low, band.high, band.windows = start * plan.row_cells, (start + rows) * plan.row_cells, whole(problem, True)
    band.windows.start[SPATIAL], band.windows.count[SPATIAL] = windows.start, windows.stop - windows.start
    memset(sums, 0, items * size_of(plan.work))
    for image in range(tile.count[BATCH] if windows.stop > windows.start else 0):
        band.image = tile.start[BATCH] + image
        band.sums = sums + (image * rows - start) * row_items * size_of(plan.work)
        plan.visit(problem, plan.operands, &band, plan.work)
    cdef Sweep job = sum_sweep(plan.work)
    cdef Span span = Span(result, sums, 0, 1, 0, 0, 0, 1, 0, 0, 0, items, 1, 1, 0, sums, sums + items * size_of(plan.work))
    if converts and items:
        job.dst_kind = problem.kind
        row_kernels().sweep(&span, &job)


cdef Status scatter(const Problem* original, Operands* operands, Visit visit, int work, double cost_per_window) noexcept nogil:
    cdef Plan plan
    plan.problem, plan.operands, plan.visit, plan.work = as_planes(original), operands, visit, work
    plan.visits_every_window = visit == assign_at_indices
    cdef const Axis* axis = &plan.problem.axes[0]
    cdef Block cells = whole(&plan.problem, False), windows = whole(&plan.problem, True)
    cdef int dims = SPATIAL + original.rank
    cdef double cost = volume(cells.count, dims) * size_of(work) + volume(windows.count, dims) * cost_per_window
    plan.row_cells = volume(&cells.count[SPATIAL + 1], original.rank - 1)
    cdef i64 row_size = plan.row_cells * plan.problem.channels * size_of(work)
    # An empty image still has indices to check.
    cells.count[CHANNEL], cells.count[SPATIAL] = 1, max(axis.size, 1)
    start_tiling(&plan.tiling, order_of(b"noc", 3, 1), cells.count)
    if plan.visits_every_window:
        plan.tiling.least[SPATIAL] = ceil_div(axis.size, ceil_div(thread_count(), plan.problem.batch) if cost > 1e6 else 1)
    else:
        plan.tiling.least[SPATIAL] = 4 * (most_taps(axis) if axis.adaptive else min(span_of(axis), axis.size))
    fit_shared_tiles(&plan.tiling, <double>TILE_BYTES / max(row_size, 1), cost)
    cdef i64 scratch = plan.tiling.step[BATCH] * plan.tiling.step[SPATIAL] * row_size + SLACK
    plan.distances = listed_distances(&plan.problem) if visit == add_at_indices else 0
    plan.sums, operands.bad_index = (plan.distances + 63) & ~63, -1
    cdef Status status = run_tasks(Workload(
        scatter_tile, &plan, plan.tiling.tiles, plan.sums + (scratch if is_real(work) and work != original.kind else 0), plan.sums,
        cost, original.interruptible,
    ))
    return BAD_INDEX if status == DONE and operands.bad_index != -1 else status


cdef double taps_per_window(const Problem* problem) noexcept nogil:
    cdef double taps = 1
    cdef int axis
    for axis in range(problem.rank):
        taps *= most_taps(&problem.axes[axis])
    return taps


cdef Status max_pool_backward(const Problem* problem, Operands* operands) noexcept nogil:
    cdef double overlap = 1
    cdef int axis, work = I64
    for axis in range(problem.rank):
        overlap *= most_overlap(&problem.axes[axis])
    if is_real(problem.kind):
        work = F64 if problem.kind == F64 or overlap > LONGEST_FLOAT32_CHAIN else F32
    return scatter(problem, operands, add_at_indices, work, 60)


cdef Status lp_backward_by_windows(const Problem* problem, Operands* operands) noexcept nogil:
    return scatter(problem, operands, share_windows, F64, 200 * taps_per_window(problem))


cdef Status avg_backward_by_windows(const Problem* problem, Operands* operands) noexcept nogil:
    """For kernels far larger than the data, whose taps are too many to list."""
    return scatter(problem, operands, share_windows, F64, 50 * taps_per_window(problem))


cdef Status max_unpool(const Problem* problem, Operands* operands) noexcept nogil:
    return scatter(problem, operands, assign_at_indices, problem.kind, 40)
