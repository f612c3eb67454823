"""Max and min pools with indices, one window at a time. The problem's channels are last.

This suits many channels, and windows that are wide or uneven.
"""

from .extents cimport Listing, extents_of, extents_size, most_listed
from .gradient_jobs cimport WindowArgmax
from .isa cimport row_kernels
from .items cimport ceil_div, i64, size_of, write_real
from .jobs cimport Span
from .parallel cimport Workload, reserve, run_tasks
from .problem cimport REDUCE_MIN, Axis, most_taps
from .reducers cimport real_item
from .tiling cimport (
    BATCH, CHANNEL, SPATIAL, Block, Tiling, View, advance, array_view, fit_shared_tiles,
    image_order, offset_of, start_tiling, tile_at, volume, whole,
)
from .walk cimport NEGATIVE_INDICES, Cells, find_cells, next_row, walk_block

cdef enum:
    TILE_BYTES = 128 * 1024
    PREFETCH_BYTES = 4096
    # Finding the winner among a vector's lanes takes about as long as this many taps.
    TAPS_PER_REDUCTION = 4

cdef struct Plan:
    const Problem* problem
    # The same, but with one window at cell 0 of the last axis, to list a window's rows.
    Problem rows
    const Operands* operands
    View image, places
    Tiling tiling
    WindowArgmax job
    # Offsets in the scratch.
    i64 extents, offsets, positions


cdef i64 list_rows(const Plan* plan, char* scratch, i64* window, i64* first) noexcept nogil:
    """Write where a window's rows lie from its `first`, and return how many it has."""
    cdef i64* offsets = <i64*>(scratch + plan.offsets)
    cdef i64 rows = 0, size = size_of(plan.job.work)
    cdef Cells cells
    find_cells(&cells, &plan.rows, window)
    first[0] = cells.row
    while cells.total:
        offsets[rows] = cells.row - first[0]
        write_real(scratch + plan.positions + rows * size, plan.job.work, offsets[rows])
        rows += 1
        if not next_row(&cells):
            break
    return rows


cdef void compare_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef const Axis* columns = &plan.problem.axes[plan.problem.rank - 1]
    cdef int last = SPATIAL + plan.problem.rank - 1
    cdef Block tile = tile_at(&plan.tiling, index), at = tile
    cdef i64 place, start = tile.start[last], stop = start + tile.count[last]
    cdef WindowArgmax job = plan.job
    cdef Span span
    job.offsets, job.positions = <i64*>(scratch + plan.offsets), scratch + plan.positions
    span.src = plan.image.data + tile.start[BATCH] * plan.image.strides[BATCH]
    span.blocks, span.begin, span.end = tile.count[BATCH], plan.image.begin, plan.image.end
    span.src_block, span.aux_block = plan.image.strides[BATCH], plan.places.strides[BATCH]
    at.start[last] = 0
    while start < stop:
        span.width = min(stop - start, most_listed(columns, 1))
        job.columns = extents_of(
            <Listing*>scratch, scratch + plan.extents, columns, start, span.width, 1
        )
        while True:
            job.rows = list_rows(plan, scratch, &at.start[SPATIAL], &span.aux)
            place = offset_of(&plan.places, at.start, last) + start * job.channels
            span.dst = plan.operands.result + place * size_of(job.kind)
            job.indices = plan.operands.indices + place
            row_kernels().window_argmax(&span, &job)
            if not advance(at.start, &tile, SPATIAL, last):
                break
        start += span.width
    if job.undecided:
        walk_block(plan.problem, plan.operands, &tile, NEGATIVE_INDICES)


cdef Status argmax_by_windows(const Problem* problem, Operands* operands, int work) noexcept nogil:
    """`work` must hold every value, and every distance within a window."""
    cdef const Axis* columns = &problem.axes[problem.rank - 1]
    cdef Block windows = whole(problem, True)
    cdef i64 rows = 1, taps = most_taps(columns), channels = max(problem.channels, 1), scratch = 0
    cdef i64 group = row_kernels().vector_bytes // size_of(work) // channels
    cdef Plan plan
    cdef int axis
    for axis in range(problem.rank - 1):
        rows *= most_taps(&problem.axes[axis])
    plan.problem, plan.rows, plan.operands = problem, problem[0], operands
    plan.rows.axes[problem.rank - 1] = Axis(columns.size, 1, 1, 1, 1, 0, 0, 0, columns.size, False)
    plan.image = array_view(problem, operands.first, False, size_of(problem.kind))
    plan.places = array_view(problem, NULL, True, 1)
    plan.job.work, plan.job.kind, plan.job.channels = work, problem.kind, problem.channels
    plan.job.flip = real_item(work, -0.0 if problem.reducer == REDUCE_MIN else 0.0)
    plan.job.dilation = columns.dilation if taps > 1 else 1
    plan.job.omit_nan, plan.job.undecided = problem.omit_nan, False
    plan.job.groups_cells = group > 1 and plan.job.dilation == 1 and (
        rows * (taps - ceil_div(taps, group)) > TAPS_PER_REDUCTION * channels
    )
    plan.job.ahead = PREFETCH_BYTES
    if rows > 1:
        plan.job.ahead = plan.image.strides[SPATIAL + problem.rank - 2] * min(
            ceil_div(PREFETCH_BYTES, max(taps, 1) * channels * size_of(problem.kind)),
            most_taps(columns - 1),
        )
    cdef double reads = max(rows * taps, 1) * size_of(work)
    cdef double cost = (20 + reads) * volume(windows.count, SPATIAL + problem.rank)
    start_tiling(&plan.tiling, image_order(problem), windows.count)
    plan.tiling.least[CHANNEL] = problem.channels
    fit_shared_tiles(&plan.tiling, TILE_BYTES / reads, cost)
    reserve(&scratch, sizeof(Listing))
    plan.extents = reserve(&scratch, extents_size(columns, 1))
    plan.offsets, plan.positions = reserve(&scratch, 8 * rows), reserve(&scratch, 8 * rows)
    return run_tasks(Workload(
        compare_tile, &plan, plan.tiling.tiles, scratch, sizeof(Listing), cost,
        problem.interruptible,
    ))
