# Tables of which windows have a tap on each cell of an axis, for the average's gradient.

from libc.string cimport memcmp, memset

from .gradient_jobs cimport Piece, Senders
from .items cimport clamp, i64, size_of, write_integer, write_real
from .problem cimport Axis, Range, Taps, data_taps


cdef inline void list_senders(
    Senders* senders, const Axis* axis, Range cells, Range windows
) noexcept nogil:
    """Fill an entry per cell. Windows are numbered from the first of `windows`."""
    cdef i64 window, cell, stop
    cdef Taps taps
    memset(senders, 0, (cells.stop - cells.start) * sizeof(Senders))
    for window in range(windows.stop - 1, windows.start - 1, -1):
        taps = data_taps(axis, window)
        cell = taps.first - cells.start
        stop = min(taps.first + (taps.count - 1) * axis.dilation + 1, cells.stop) - cells.start
        if cell < 0:
            cell = (cell % axis.dilation + axis.dilation) % axis.dilation
        while cell < stop and taps.count:
            senders[cell] = Senders(window - windows.start, senders[cell].count + 1)
            cell += axis.dilation


cdef inline i64 cells_in_reach(
    const Senders* senders, i64 cells, i64 room, i64* lowest
) noexcept nogil:
    """Count the leading cells whose first senders lie within `room` windows of the `lowest`."""
    cdef i64 cell, low = -1, high = -1, first
    for cell in range(cells):
        first = senders[cell].first
        if senders[cell].count and low < 0:
            low = high = first
        elif senders[cell].count:
            if max(high, first) - min(low, first) >= room:
                cells = cell
                break
            low, high = min(low, first), max(high, first)
    lowest[0] = max(low, 0)
    return cells


cdef inline bint joins(Piece* run, const Piece* piece) noexcept nogil:
    """Add a piece to the run before it, if it is one more repeat."""
    cdef i64 step = piece.src - run.src if run.repeats == 1 else run.src_step
    cdef bint alike = memcmp(run, piece, <char*>&run.dst - <char*>run) == 0
    if not alike or piece.src != run.src + run.repeats * step:
        return False
    run.src_step, run.repeats = step, run.repeats + 1
    return True


cdef inline i64 list_pieces(
    Piece* pieces, const Senders* senders, i64 cells, i64 period, i64 items, i64 lanes, int work
) noexcept nogil:
    """Cut cells of `items` items into vectors, and return how many pieces that makes.

    Vectors hold a multiple of `period` cells where they can, so that they repeat.
    """
    cdef i64 size = size_of(work), room = lanes // items, listed = 0, start = 0
    cdef i64 most = room - room % period if period <= room < cells else room
    cdef i64 count, lowest, cell, item, lane, first
    cdef Piece* piece
    while start < cells:
        count = cells_in_reach(senders + start, min(most, cells - start), room, &lowest)
        piece, lane = &pieces[listed], 0
        memset(piece, 0, sizeof(Piece))
        for cell in range(start, start + count):
            first = clamp(senders[cell].first - lowest, 0, room - 1)
            piece.taps = max(piece.taps, senders[cell].count)
            for item in range(items):
                write_integer(&piece.order[lane], work, first * items + item)
                write_real(&piece.counts[lane], work, senders[cell].count)
                lane += size
        # A whole vector is quicker to store, and later pieces overwrite what is too much.
        piece.lanes = lanes if (cells - start) * items >= lanes else count * items
        piece.dst, piece.src = start * items * size, lowest * items * size
        piece.dst_step, piece.repeats = count * items * size, 1
        listed += not (listed and joins(piece - 1, piece))
        start += count
    return listed


cdef inline void repeat_first(Piece* pieces, i64 count, i64 more) noexcept nogil:
    """Give the first piece `more` repeats, and move the others along."""
    cdef i64 number
    pieces[0].repeats += more
    for number in range(1, count):
        pieces[number].dst += more * pieces[0].dst_step
