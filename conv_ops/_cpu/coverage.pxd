from .items cimport i64
from .problem cimport Axis, PadMode

# Cells along one axis that the same taps cover: `count` groups, `cell_step` apart, each of
# `phases` adjacent cells. The first cell takes `taps` taps, from tap `tap` of window `window`.
# The next group takes the same taps of the next window, and the next phase the next taps.
cdef struct Cover:
    i64 cell, count, cell_step, phases
    i64 taps, tap, window

cdef struct Coverage:
    Cover* covers
    i64 length
    # From one of a cell's taps to the next.
    i64 tap_step, window_step
    # What the list is for, and how many of those cells no tap covers.
    i64 start, count, uncovered


cdef i64 most_covers(const Axis* axis, PadMode mode, i64 cells) noexcept nogil
cdef void find_covers(
    Coverage* coverage, const Axis* axis, PadMode mode, i64 start, i64 count, bint joins_phases
) noexcept nogil
cdef void find_ragged_covers(
    Coverage* coverage, const Axis* axis, i64 start, i64 count
) noexcept nogil
