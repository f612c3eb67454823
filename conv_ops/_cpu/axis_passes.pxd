from .items cimport i64
from .jobs cimport Sweep
from .problem cimport Axis
from .tiling cimport View

cdef enum:
    # One sweep reads at most this many rows, which the hardware prefetcher can follow.
    TAPS_PER_SWEEP = 16
    MOST_LADDER_TAPS = 128

# The reduction of one axis of a tile. `src` starts at cell `origin`, and `dst` at window `start`.
cdef struct Pass:
    const Axis* axis
    int dim, dims
    i64 origin, start, count
    # The extent of each other dimension.
    const i64* counts
    View dst, src
    Sweep job

# Consecutive windows with the same number of taps on data.
cdef struct Segment:
    i64 windows, first, taps


cdef Segment segment_at(const Axis* axis, i64 window, i64 stop) noexcept nogil
cdef void reduce_by_segments(const Pass* step) noexcept nogil
cdef void reduce_by_scans(const Pass* step) noexcept nogil
cdef void reduce_by_runs(const Pass* step, i64* table, bint fill_table) noexcept nogil
cdef int ladder_levels(i64 kernel) noexcept nogil
cdef i64 climb_ladder(
    const Axis* axis, Sweep job, const View* rows, i64 size, i64 cell_stride,
    char* levels, i64 level_size, i64* offsets,
) noexcept nogil
