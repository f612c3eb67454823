"""Gradients and unpooling whose targets depend on the data, so that they must scatter.

A task owns a band of the image's first axis. It visits the windows over that band in row-major
order and writes inside the band only, so no cell has two writers and the order of sums is fixed.
"""

from libc.math cimport INFINITY, copysign, fabs, pow
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from .index_check cimport CheckState, check_indices, check_scratch_size
from .isa cimport row_kernels
from .items cimport F32, F64, I64, ceil_div, i64, is_real, read_real, size_of
from .jobs cimport SLACK, Span, Sweep
from .parallel cimport BAD_INDEX, DONE, Workload, is_interrupted, reserve, run_tasks, thread_count
from .problem cimport Axis, Range, as_planes, most_overlap, most_taps, span_of, windows_over
from .reducers cimport LONGEST_FLOAT32_CHAIN, sum_sweep
from .tiling cimport (
    BATCH, CHANNEL, SPATIAL, Block, Tiling, advance, fit_shared_tiles, order_of, start_tiling,
    tile_at, volume, whole,
)
from .walk cimport Cells, find_cells, next_row, norm_of

cdef extern from * nogil:
    """
    #define rarely(condition) __builtin_expect(!!(condition), 0)
    #define prefetch(address) __builtin_prefetch(address, 0, 2)
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    """
    bint rarely(bint condition)
    void prefetch(const void* address)

cdef enum:
    # Small images are grouped to this size, and large ones are cut into bands of the next.
    TILE_BYTES = 64 * 1024
    BAND_BYTES = 2 << 20
    # Indices are checked about this many at a time, and then used while they are in cache.
    CHECKED_ITEMS = 16384
    # A band is zeroed this far ahead of the cells in use, which then are still in cache.
    CLEARED_BYTES = 8 * 1024

ctypedef fused Sum:
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double

# The flat cells [low, high) of one image, or all of several, and some of the windows over them.
# `sums` is where the first image's cell 0 would be.
cdef struct Band:
    i64 low, high
    # The cells from this one on have yet to be zeroed.
    i64 cleared
    i64 cell_size, image_cells
    Block windows
    char* sums
    # Room for the windows' values as work items.
    char* converted

# Where a window's values may go.
cdef enum Targets:
    IN_WINDOW
    INDEXED_IN_WINDOW
    ANYWHERE

ctypedef void (*Visit)(const Problem*, Operands*, Band*, int work) noexcept nogil

cdef struct Plan:
    Problem problem
    Operands* operands
    Visit visit
    int work
    bint visits_every_window, checks, converts
    Tiling tiling
    i64 row_cells, rows_at_once
    # Offsets in the scratch.
    i64 sums, converted


cdef inline i64 first_place(const Problem* problem, const Band* band) noexcept nogil:
    """Return the item at which the band's first window starts in a pooled array."""
    cdef i64 row = band.windows.start[BATCH] * problem.axes[0].windows + band.windows.start[SPATIAL]
    return row * volume(&band.windows.count[SPATIAL + 1], problem.rank - 1) * problem.channels


cdef void clear_up_to(Band* band, i64 stop) noexcept nogil:
    stop = min(stop, band.high)
    if stop > band.cleared:
        memset(band.sums + band.cleared * band.cell_size, 0, (stop - band.cleared) * band.cell_size)
        band.cleared = stop


cdef void convert(
    char* dst, int dst_kind, const char* src, int src_kind, int work, i64 items
) noexcept nogil:
    cdef Sweep job = sum_sweep(work)
    cdef const char* end = src + items * size_of(src_kind)
    cdef Span span = Span(dst, src, 0, 1, 0, 0, 0, 1, 0, 0, 0, items, 1, 1, 0, src, end)
    job.src_kind, job.dst_kind = src_kind, dst_kind
    if items:
        row_kernels().sweep(&span, &job)


cdef inline void place(Sum* target, Sum value, bint adds) noexcept nogil:
    target[0] = target[0] + value if adds else value


cdef inline i64 place_while_cleared(
    Sum* sums, uint64_t low, uint64_t cleared, const i64* indices, const Sum* values, i64 item,
    i64 stop, i64 channels, bint adds,
) noexcept nogil:
    """Place items until an index is not among `cleared` cells from `low`, and return its item."""
    cdef uint64_t a, b, c, d
    # With one channel, all the items are one run. With more, each window is.
    cdef i64 step = channels > 1, channel = item % channels if item else 0, end
    cdef Sum* first
    while item < stop:
        first, end = sums + channel, item + channels - channel if step else stop
        while item + 4 <= end:
            a, b = indices[item] - low, indices[item + 1] - low
            c, d = indices[item + 2] - low, indices[item + 3] - low
            if rarely(a >= cleared) or rarely(b >= cleared):
                break
            if rarely(c >= cleared) or rarely(d >= cleared):
                break
            prefetch(indices + item + CHECKED_ITEMS)
            place(first + a * channels, values[item], adds)
            place(first + b * channels + step, values[item + 1], adds)
            place(first + c * channels + 2 * step, values[item + 2], adds)
            place(first + d * channels + 3 * step, values[item + 3], adds)
            item, first = item + 4, first + 4 * step
        while item < end:
            a = indices[item] - low
            if rarely(a >= cleared):
                return item
            place(first + a * channels, values[item], adds)
            item, first = item + 1, first + step
        channel = 0
    return item


cdef i64 next_to_place(
    Operands* operands, Band* band, const i64* indices, i64 item, i64 stop
) noexcept nogil:
    """Skip to the next index in the band, and zero the band to beyond it."""
    cdef i64 index
    for item in range(item, stop):
        index = indices[item]
        if band.low <= index < band.high:
            if index >= band.cleared:
                clear_up_to(band, index + 1 + CLEARED_BYTES // band.cell_size)
            return item
        if not -1 <= index < band.image_cells:
            operands.bad_index = index
    return stop


cdef inline void place_images(
    const Problem* problem, Operands* operands, Band* band, const Sum* values, i64 channels,
    bint adds,
) noexcept nogil:
    cdef const i64* indices = <const i64*>operands.second + first_place(problem, band)
    cdef i64 count = volume(&band.windows.count[CHANNEL], problem.rank + 1), item, _image
    cdef i64 low = band.low, cleared = band.cleared - low, image_items = band.image_cells * channels
    cdef Sum* sums = <Sum*>band.sums + low * channels
    for _image in range(band.windows.count[BATCH]):
        item = 0
        while True:
            item = place_while_cleared(
                sums, low, cleared, indices, values, item, count, channels, adds
            )
            if item == count:
                break
            item = next_to_place(operands, band, indices, item, count)
            cleared = band.cleared - low
        sums, indices, values = sums + image_items, indices + count, values + count


cdef void place_values(
    const Problem* problem, Operands* operands, Band* band, const Sum* values, bint adds
) noexcept nogil:
    """Add or assign the values of the band's windows."""
    if problem.channels == 1 and adds:
        place_images(problem, operands, band, values, 1, True)
    elif problem.channels == 1:
        place_images(problem, operands, band, values, 1, False)
    elif adds:
        place_images(problem, operands, band, values, problem.channels, True)
    else:
        place_images(problem, operands, band, values, problem.channels, False)


cdef void add_at_indices(
    const Problem* problem, Operands* operands, Band* band, int work
) noexcept nogil:
    cdef const char* grad = operands.first + first_place(problem, band) * size_of(problem.kind)
    if is_real(work) and work != problem.kind:
        convert(
            band.converted, work, grad, problem.kind, work,
            volume(band.windows.count, SPATIAL + problem.rank),
        )
        grad = band.converted
    if work == F32:
        place_values(problem, operands, band, <const float*>grad, True)
    elif work == F64:
        place_values(problem, operands, band, <const double*>grad, True)
    else:
        place_values(problem, operands, band, <const uint64_t*>grad, True)


cdef void assign_at_indices(
    const Problem* problem, Operands* operands, Band* band, int work
) noexcept nogil:
    cdef const char* values = operands.first + first_place(problem, band) * size_of(work)
    if size_of(work) == 1:
        place_values(problem, operands, band, <const uint8_t*>values, False)
    elif size_of(work) == 2:
        place_values(problem, operands, band, <const uint16_t*>values, False)
    elif size_of(work) == 4:
        place_values(problem, operands, band, <const uint32_t*>values, False)
    else:
        place_values(problem, operands, band, <const uint64_t*>values, False)


cdef void share_out(
    const Problem* problem, const Band* band, Cells* cells, const char* plane, double* sums,
    double grad,
) noexcept nogil:
    """Add one window's gradient to its cells, by the norm's slopes."""
    cdef i64 i, cell, pitch = problem.channels * size_of(problem.kind)
    cdef double value, share, p = problem.p, largest = 0
    cdef double norm = norm_of(problem, cells, plane, &largest)
    cdef bint given = False, is_largest
    while True:
        for i in range(cells.length):
            cell = cells.row + i * cells.step
            value = read_real(plane + cell * pitch, problem.kind)
            is_largest = fabs(value) == largest or value != value
            if value == 0 or (p == INFINITY and (given or not is_largest)):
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


cdef void share_windows(
    const Problem* problem, Operands* operands, Band* band, int work
) noexcept nogil:
    cdef i64 item = first_place(problem, band), channel, size = size_of(problem.kind)
    cdef i64 image, image_items = band.image_cells * problem.channels
    cdef const char* x = operands.second + band.windows.start[BATCH] * image_items * size
    cdef Block at = band.windows
    cdef Cells cells
    clear_up_to(band, band.high)
    for image in range(band.windows.count[BATCH]):
        while True:
            find_cells(&cells, problem, &at.start[SPATIAL])
            for channel in range(image * image_items, image * image_items + problem.channels):
                share_out(
                    problem, band, &cells, x + channel * size, <double*>band.sums + channel,
                    read_real(operands.first + item * size, problem.kind),
                )
                item += 1
            if not advance(at.start, &band.windows, SPATIAL, SPATIAL + problem.rank):
                break
            if at.start[SPATIAL + problem.rank - 1] % 16 == 0 and is_interrupted():
                return


cdef void scatter_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef const Problem* problem = &plan.problem
    cdef const Axis* axis = &problem.axes[0]
    cdef Block tile = tile_at(&plan.tiling, index)
    cdef i64 start = tile.start[SPATIAL], rows = min(tile.count[SPATIAL], axis.size)
    cdef i64 row_items = plan.row_cells * problem.channels, images = tile.count[BATCH]
    cdef i64 first_item = (tile.start[BATCH] * axis.size + start) * row_items
    cdef char* result = plan.operands.result + first_item * size_of(problem.kind)
    cdef char* sums = scratch + plan.sums if plan.converts else result
    cdef Range windows = Range(0, axis.windows)
    cdef Band band
    # The outermost bands also take the windows beyond them, whose indices need checking.
    if not plan.visits_every_window and start > 0:
        windows.start = windows_over(axis, start, rows).start
    if not plan.visits_every_window and start + rows < axis.size:
        windows.stop = windows_over(axis, start, rows).stop
    band.low, band.high = start * plan.row_cells, (start + rows) * plan.row_cells
    band.cell_size = problem.channels * size_of(plan.work)
    band.image_cells, band.windows = axis.size * plan.row_cells, whole(problem, True)
    band.windows.start[BATCH], band.windows.count[BATCH] = tile.start[BATCH], images
    band.sums, band.converted = sums - band.low * band.cell_size, scratch + plan.converted
    band.cleared = band.low
    if images > 1:
        band.cleared = band.high
        memset(sums, 0, images * band.image_cells * band.cell_size)
    while windows.start < windows.stop:
        band.windows.start[SPATIAL] = windows.start
        band.windows.count[SPATIAL] = min(windows.stop - windows.start, plan.rows_at_once)
        if plan.checks:
            check_indices(problem, plan.operands, &band.windows, scratch)
        plan.visit(problem, plan.operands, &band, plan.work)
        windows.start += plan.rows_at_once
        if windows.start < windows.stop and is_interrupted():
            return
    clear_up_to(&band, band.high)
    if plan.converts:
        convert(result, problem.kind, sums, plan.work, plan.work, images * rows * row_items)


cdef Status scatter(
    const Problem* original, Operands* operands, Visit visit, int work, Targets targets,
    double cost_per_window,
) noexcept nogil:
    cdef Plan plan
    plan.problem, plan.operands, plan.visit, plan.work = as_planes(original), operands, visit, work
    plan.visits_every_window = targets == ANYWHERE
    plan.checks = targets == INDEXED_IN_WINDOW and not original.trusted_indices
    plan.converts = is_real(work) and work != original.kind
    cdef const Axis* axis = &plan.problem.axes[0]
    cdef Block cells = whole(&plan.problem, False), windows = whole(&plan.problem, True)
    cdef int dims = SPATIAL + original.rank
    cdef double cost = volume(cells.count, dims) * size_of(work)
    cost += volume(windows.count, dims) * cost_per_window
    plan.row_cells = volume(&cells.count[SPATIAL + 1], original.rank - 1)
    cdef i64 row_size = max(plan.row_cells * plan.problem.channels * size_of(work), 1), scratch = 0
    cdef i64 bands = thread_count() if cost > 1e6 else 1
    # Unless every band must read every index, finer ones share the work more evenly.
    bands *= 4 if bands > 1 and not plan.visits_every_window else 1
    cdef i64 rows = ceil_div(axis.size, ceil_div(bands, max(plan.problem.batch, 1)))
    if not plan.visits_every_window:
        # Windows that straddle two bands are visited twice.
        rows = max(
            min(rows, BAND_BYTES // row_size),
            4 * (most_taps(axis) if axis.adaptive else min(span_of(axis), axis.size)),
        )
    # An empty image still has indices to check.
    cells.count[CHANNEL], cells.count[SPATIAL] = 1, max(axis.size, 1)
    start_tiling(&plan.tiling, order_of(b"noc", 3, 1), cells.count)
    plan.tiling.least[SPATIAL] = rows
    fit_shared_tiles(&plan.tiling, <double>TILE_BYTES / row_size, cost)
    reserve(&scratch, check_scratch_size(&plan.problem))
    cdef i64 images = plan.tiling.step[BATCH]
    cdef i64 row_items = volume(&windows.count[SPATIAL + 1], original.rank - 1)
    row_items = max(row_items * plan.problem.channels, 1)
    plan.rows_at_once = axis.windows if images > 1 else ceil_div(CHECKED_ITEMS, row_items)
    plan.converted = reserve(&scratch, 8 * images * plan.rows_at_once * row_items * plan.converts)
    rows = images * plan.tiling.step[SPATIAL]
    plan.sums, operands.bad_index = reserve(&scratch, (rows * row_size + SLACK) * plan.converts), -1
    cdef Status status = run_tasks(Workload(
        scatter_tile, &plan, plan.tiling.tiles, scratch, sizeof(CheckState), cost,
        original.interruptible,
    ))
    return BAD_INDEX if status == DONE and operands.bad_index != -1 else status


cdef Status max_pool_backward(const Problem* problem, Operands* operands) noexcept nogil:
    cdef double overlap = 1
    cdef const Axis* axis
    cdef int number, work = I64
    for number in range(problem.rank):
        axis = &problem.axes[number]
        if not axis.adaptive or axis.size % axis.windows:
            overlap *= most_overlap(axis)
    if overlap == 1:
        return scatter(problem, operands, assign_at_indices, problem.kind, INDEXED_IN_WINDOW, 40)
    if is_real(problem.kind):
        work = F64 if problem.kind == F64 or overlap > LONGEST_FLOAT32_CHAIN else F32
    return scatter(problem, operands, add_at_indices, work, INDEXED_IN_WINDOW, 60)


cdef Status lp_backward_by_windows(const Problem* problem, Operands* operands) noexcept nogil:
    cdef double taps = 1
    cdef int axis
    for axis in range(problem.rank):
        taps *= most_taps(&problem.axes[axis])
    return scatter(problem, operands, share_windows, F64, IN_WINDOW, 200 * taps)


cdef Status max_unpool(const Problem* problem, Operands* operands) noexcept nogil:
    return scatter(problem, operands, assign_at_indices, problem.kind, ANYWHERE, 40)
