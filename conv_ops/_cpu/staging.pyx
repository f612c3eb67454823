"""Copy the cells under a tile of windows into a small padded buffer."""

from libc.string cimport memcmp, memcpy

from .items cimport ceil_div, clamp, repeat_list
from .jobs cimport SLACK
from .nest cimport Nest, add_loop, copy_nest, start_nest, sweep_nest
from .problem cimport CONSTANT, Axis, reach_of, source_of, span_of
from .reducers cimport fill_items
from .tiling cimport (
    BATCH, CHANNEL, MOST_DIMS, SPATIAL, dense_view, fit_shared_tiles, offset_of, view_at, volume,
)


cdef void plan_staging(
    Staging* staging, Tiling* tiling, Order buffer_order, double budget, double cost
) noexcept nogil:
    """Fit a started tiling of the windows to `budget` staged bytes, and lay out the buffer.

    The caller has set every field of `staging` before `by_tap`.
    """
    cdef const Problem* problem = staging.problem
    cdef View* windows = &staging.stencil.windows
    cdef i64[MOST_DIMS + 1] extent
    cdef double most
    cdef const Axis* axis
    cdef int number, dim
    for number in range(problem.rank):
        axis = &problem.axes[number]
        dim = SPATIAL + number
        # Whole rows copy faster than spaced cells, so the last axis may carry some waste.
        most = (2.0 if number == problem.rank - 1 else 1.0) * axis.kernel * axis.windows
        staging.by_tap[number] = reach_of(axis, axis.windows) > most
        if staging.by_tap[number]:
            tiling.scale[dim] = axis.kernel
        else:
            tiling.scale[dim], tiling.halo[dim] = axis.stride, span_of(axis) - axis.stride
            tiling.least[dim] = max(
                tiling.least[dim], tiling.halo[dim] // axis.stride // axis.kernel
            )
    fit_shared_tiles(tiling, budget / staging.itemsize, cost)
    extent[BATCH], extent[CHANNEL] = tiling.step[BATCH], tiling.step[CHANNEL]
    for number in range(problem.rank):
        axis = &problem.axes[number]
        dim = SPATIAL + number
        extent[dim] = reach_of(axis, tiling.step[dim])
        if staging.by_tap[number]:
            extent[dim] = tiling.step[dim] * axis.kernel
    extent[SPATIAL + problem.rank] = staging.itemsize
    staging.size = volume(extent, SPATIAL + problem.rank + 1) + SLACK
    windows[0] = dense_view(NULL, &buffer_order, extent, staging.itemsize)
    for number in range(problem.rank):
        axis = &problem.axes[number]
        dim = SPATIAL + number
        staging.stencil.tap_strides[number] = windows.strides[dim] * (
            tiling.step[dim] if staging.by_tap[number] else axis.dilation if axis.kernel > 1 else 1
        )


cdef struct Piece:
    i64 count, cell, step


cdef Piece piece_at(
    const Problem* problem, const Axis* axis, i64 position, i64 step, i64 left
) noexcept nogil:
    """Of `left` positions, return the first few that read evenly spaced cells; -1 is none."""
    cdef Piece piece = Piece(left, -1, 0)
    if axis.low <= position < axis.high:
        return Piece(min(ceil_div(axis.high - position, step), left), position, step)
    if position < axis.low:
        piece.count = left = min(ceil_div(axis.low - position, step), left)
    if problem.pad_mode != CONSTANT:
        piece.count, piece.cell = 1, source_of(axis, problem.pad_mode, position)
        piece.step = source_of(axis, problem.pad_mode, position + step) - piece.cell
        while piece.count < left and piece.cell + piece.count * piece.step == source_of(
            axis, problem.pad_mode, position + piece.count * step
        ):
            piece.count += 1
    return piece


cdef void copy_axes(
    const Staging* staging, const Block* windows, Nest* outer, int number
) noexcept nogil:
    """Copy every piece of axis `number` and of those after it, within the loops of `outer`."""
    cdef const Axis* axis = &staging.problem.axes[number]
    cdef int dim = SPATIAL + number
    cdef bint by_tap = staging.by_tap[number]
    cdef i64 length = windows.count[dim] if by_tap else reach_of(axis, windows.count[dim])
    cdef i64 step = axis.stride if by_tap else 1, tap, done, first
    cdef i64 dst_stride = staging.stencil.windows.strides[dim]
    cdef i64 src_stride = staging.image.strides[dim]
    cdef Piece piece
    cdef Nest nest
    for tap in range(axis.kernel if by_tap else 1):
        first, done = windows.start[dim] * axis.stride - axis.before + tap * axis.dilation, 0
        while done < length:
            piece = piece_at(staging.problem, axis, first + done * step, step, length - done)
            if piece.cell >= 0:
                memcpy(&nest, outer, <char*>&outer.loops[outer.depth] - <char*>outer)
                nest.dst += tap * staging.stencil.tap_strides[number] + done * dst_stride
                nest.src += piece.cell * src_stride
                if piece.count > 1:
                    add_loop(&nest, piece.count, dst_stride, piece.step * src_stride, 0)
                if number + 1 < staging.problem.rank:
                    copy_axes(staging, windows, &nest, number + 1)
                elif staging.conversion != NULL:
                    sweep_nest(&nest, staging.conversion)
                else:
                    copy_nest(&nest, staging.itemsize)
            done += piece.count


cdef Stencil stage(
    const Staging* staging, Staged* staged, char* buffer, const Block* windows
) noexcept nogil:
    """Fill `buffer` for a tile of windows, and return how to read them from it."""
    cdef const Problem* problem = staging.problem
    cdef Stencil stencil = staging.stencil
    cdef Staged now = staged[0]
    cdef bint padded = False
    cdef const Axis* axis
    cdef i64 start, reach
    cdef int number, dim
    cdef Nest nest
    stencil.windows.data = buffer
    stencil.windows.begin, stencil.windows.end = buffer, buffer + staging.size
    for number in range(problem.rank):
        axis = &problem.axes[number]
        dim = SPATIAL + number
        start = windows.start[dim] * axis.stride - axis.before
        reach = reach_of(axis, windows.count[dim])
        now.padding[number][0] = clamp(axis.low - start, 0, reach)
        now.padding[number][1] = clamp(axis.high - start, 0, reach)
        now.padding[number][2] = reach
        padded |= now.padding[number][0] > 0 or now.padding[number][1] < reach
        if not staging.by_tap[number] and windows.count[dim] > 1:
            stencil.windows.strides[dim] *= axis.stride
    if padded and problem.pad_mode == CONSTANT and memcmp(&now, staged, sizeof(now)):
        fill_items(buffer, staging.size - SLACK, staging.fill, staging.itemsize)
    staged[0] = now
    start_nest(&nest, &stencil.windows, &staging.image)
    nest.src += offset_of(&staging.image, windows.start, SPATIAL)
    for dim in range(SPATIAL):
        add_loop(
            &nest, windows.count[dim], stencil.windows.strides[dim], staging.image.strides[dim], 0
        )
    copy_axes(staging, windows, &nest, 0)
    return stencil


cdef Stencil stencil_in_image(
    const Problem* problem, const View* image, const Block* windows
) noexcept nogil:
    """Return how to read windows that meet no padding, with no copy."""
    cdef Stencil stencil
    cdef const Axis* axis
    cdef i64 stride
    cdef int number, dim
    stencil.windows = view_at(image, windows.start, SPATIAL)
    for number in range(problem.rank):
        axis = &problem.axes[number]
        dim = SPATIAL + number
        stride = stencil.windows.strides[dim]
        stencil.windows.data += (windows.start[dim] * axis.stride - axis.before) * stride
        stencil.windows.strides[dim] *= min(axis.stride, axis.size)
        stencil.tap_strides[number] = stride * min(axis.dilation, axis.size)
    return stencil


cdef void list_taps(const Problem* problem, const i64* tap_strides, i64* offsets) noexcept nogil:
    """Write each tap's offset, in row-major order."""
    cdef i64 listed = 1
    cdef int number
    offsets[0] = 0
    for number in range(problem.rank - 1, -1, -1):
        listed = repeat_list(offsets, listed, problem.axes[number].kernel, tap_strides[number])
