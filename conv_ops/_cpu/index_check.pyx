"""Check that each of a gradient's indices is -1 or in its window. The problem's channels are last.

A row kernel proves whole blocks right. Only a block that it doubts is searched index by index.
"""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from .extents cimport extents_of, extents_size, most_listed
from .gradient_jobs cimport MOST_PLANE_CELLS, Extents, IndexCheck, Ladder
from .isa cimport row_kernels
from .jobs cimport Span
from .problem cimport Axis, Taps, data_taps, most_taps
from .tiling cimport BATCH, CHANNEL, SPATIAL, View, advance, array_view, offset_of, volume, whole

cdef enum:
    LEAST_CHANNELS_BY_WINDOW = 16


cdef inline i64 column_repeats(const Problem* problem) noexcept nogil:
    return problem.channels if 0 < problem.channels < LEAST_CHANNELS_BY_WINDOW else 1


cdef inline i64 columns_size(const Problem* problem) noexcept nogil:
    return extents_size(&problem.axes[problem.rank - 1], column_repeats(problem))


cdef i64 check_scratch_size(const Problem* problem) noexcept nogil:
    cdef i64 rows = extents_size(&problem.axes[problem.rank - 2], 1) if problem.rank > 1 else 0
    return sizeof(CheckState) + columns_size(problem) + rows


cdef bint in_window(const Problem* problem, const i64* window, i64 index) noexcept nogil:
    cdef const Axis* axis
    cdef uint64_t offset
    cdef Taps taps
    cdef int number
    for number in range(problem.rank - 1, -1, -1):
        axis = &problem.axes[number]
        if index < 0 or not axis.size:
            return False
        taps = data_taps(axis, window[number])
        offset = index % axis.size - taps.first
        if offset % axis.dilation or offset // axis.dilation >= <uint64_t>taps.count:
            return False
        index //= axis.size
    return index == 0


cdef void find_bad_index(
    const Problem* problem, Operands* operands, const View* indices, const Block* windows
) noexcept nogil:
    cdef int dims = SPATIAL + problem.rank
    cdef Block at = windows[0]
    cdef i64 index
    while True:
        index = (<const i64*>(indices.data + offset_of(indices, at.start, dims)))[0]
        if index != -1 and not in_window(problem, &at.start[SPATIAL], index):
            operands.bad_index = index
            return
        if not advance(at.start, windows, BATCH, dims):
            return


cdef inline i64 pitch_of(const Axis* axis) noexcept nogil:
    return axis.dilation if most_taps(axis) > 1 else 1


cdef void add_rungs(Ladder* ladder, i64 taps, i64 pitch) noexcept nogil:
    """Add distances that, taken greedily, reach each of `taps` taps from the first."""
    while taps > 1:
        ladder.rungs[ladder.count], ladder.count = taps // 2 * pitch, ladder.count + 1
        taps -= taps // 2


cdef bint add_outer_taps(IndexCheck* job, const Problem* problem, const i64* window) noexcept nogil:
    """Describe a window on the axes before the last two. Return whether it has data there."""
    cdef Block image = whole(problem, False)
    cdef i64 cells
    cdef Taps taps
    cdef int axis
    job.outer.count = 0
    for axis in range(problem.rank - 2):
        cells = volume(&image.count[SPATIAL + axis + 1], problem.rank - axis - 1)
        taps = data_taps(&problem.axes[axis], window[axis])
        if not taps.count:
            return False
        job.origin += taps.first * cells
        add_rungs(&job.outer, taps.count, cells * pitch_of(&problem.axes[axis]))
    return True


cdef bint proves_right(
    const Problem* problem, const View* indices, const Block* windows, char* scratch
) noexcept nogil:
    """Check a block whose last two axes fit their tables."""
    cdef CheckState* state = <CheckState*>scratch
    cdef char* tables = scratch + sizeof(CheckState)
    cdef int last = SPATIAL + problem.rank - 1
    cdef const Axis* columns = &problem.axes[problem.rank - 1]
    cdef int32_t only_first = 0, only_count = 1
    cdef Block at = windows[0]
    cdef IndexCheck job
    cdef Span span
    memset(&job, 0, sizeof(job))
    job.channels, job.by_window = problem.channels, problem.channels >= LEAST_CHANNELS_BY_WINDOW
    job.row_cells, job.row_pitch, job.column_pitch = columns.size, columns.size, pitch_of(columns)
    add_rungs(&job.across, most_taps(columns), job.column_pitch)
    job.columns = extents_of(
        &state.columns, tables, columns, at.start[last], at.count[last], column_repeats(problem)
    )
    job.rows, span.rows, span.src_row = Extents(&only_first, &only_count, 0), 1, 0
    if problem.rank > 1:
        span.rows, span.src_row = at.count[last - 1], indices.strides[last - 1]
        job.row_pitch *= pitch_of(columns - 1)
        add_rungs(&job.down, most_taps(columns - 1), job.row_pitch)
        job.rows = extents_of(
            &state.rows, tables + columns_size(problem), columns - 1, at.start[last - 1],
            span.rows, 1,
        )
    cdef i64 row_pitch = job.row_pitch
    span.blocks, span.src_block = at.count[BATCH], indices.strides[BATCH]
    span.width, span.begin, span.end = at.count[last], indices.begin, indices.end
    while True:
        job.origin = job.columns.shift
        # Windows with no data take only -1, which rows of no length ensure.
        job.row_pitch = row_pitch * add_outer_taps(&job, problem, &at.start[SPATIAL])
        span.src = indices.data + offset_of(indices, at.start, last + 1)
        row_kernels().check_indices(&span, &job)
        if not advance(at.start, windows, SPATIAL, last - 1):
            return not job.doubtful


cdef void check_indices(
    const Problem* problem, Operands* operands, const Block* windows, char* scratch
) noexcept nogil:
    """Set `operands.bad_index` if one of these windows has a bad index in `operands.second`."""
    cdef View indices = array_view(problem, operands.second, True, sizeof(i64))
    cdef int dim, last = SPATIAL + problem.rank - 1
    cdef Block first = windows[0], second, image = whole(problem, False)
    cdef bint suits_lanes = 0 < volume(&image.count[SPATIAL], problem.rank) <= MOST_PLANE_CELLS
    cdef i64 room
    if not windows.count[CHANNEL]:
        return
    for dim in range(last, max(last - 2, SPATIAL - 1), -1):
        room = most_listed(
            &problem.axes[dim - SPATIAL], column_repeats(problem) if dim == last else 1
        )
        while first.count[dim] > room:
            second = first
            second.count[dim] = room
            check_indices(problem, operands, &second, scratch)
            first.start[dim], first.count[dim] = first.start[dim] + room, first.count[dim] - room
    if not (suits_lanes and proves_right(problem, &indices, &first, scratch)):
        find_bad_index(problem, operands, &indices, &first)
