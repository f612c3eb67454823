# What the drivers for indices and gradients ask of row kernels.

from libc.stdint cimport int32_t

from .items cimport Item, i64

cdef enum:
    # Enough for any plane whose indices are checked in vectors, and for most windows.
    MOST_RUNGS = 40
    FEW_RUNGS = 3
    # Extents and index checks work in 32 bits, which suits planes of up to this many cells.
    MOST_PLANE_CELLS = 1 << 30

# For consecutive windows of one axis: how many taps are on data, and the position of the first,
# less `shift`.
cdef struct Extents:
    const int32_t* firsts
    const int32_t* counts
    i64 shift

# Each of a row of windows gives its largest cell to `dst`, and that cell's position to `indices`.
# A window's rows start `offsets` cells after `aux`. `positions` holds the same as work items.
cdef struct WindowArgmax:
    # How many bytes on to prefetch.
    i64 ahead
    int work, kind
    Item flip
    i64 channels, dilation, rows
    const i64* offsets
    const char* positions
    Extents columns
    i64* indices
    # Whether to load neighbouring cells together. Then at least two must fit in a vector.
    bint groups_cells
    bint omit_nan
    # Set if some window's index is negative: its largest cell is NaN or no better than padding.
    bint undecided

# Flat distances, each of which may be taken once, from the longest. Those past `count` are 0.
cdef struct Ladder:
    int count
    int32_t[MOST_RUNGS] rungs

# `src` holds the indices of `width` windows a row. A pitch is the flat distance between taps.
cdef struct IndexCheck:
    i64 channels, origin, row_cells, row_pitch, column_pitch
    Extents rows, columns
    # From a window's first tap to any other: on the axes before the rows, and on the last two.
    Ladder outer, down, across
    # If not set, `columns` lists each window once per channel.
    bint by_window
    # Set unless every index is -1 or in its window.
    bint doubtful

# The windows that have a tap on one cell.
cdef struct Senders:
    i64 first, count

# One vector of a row of cells, and its `repeats`. Lane i sums `counts[i]` taps, each of which is
# lane `order[i]` of a vector of the source. Offsets and steps are in bytes.
cdef struct Piece:
    char[64] order, counts
    i64 lanes, taps, dst_step
    # Repeats agree in every field above.
    i64 dst, src, src_step, repeats

# Each row of `dst` is the sum of its senders' rows of `src`, which lie `tap_stride` bytes apart.
# If there are `pieces`, they stand for the senders. Loads stray past the source's end.
cdef struct Expansion:
    int work
    i64 tap_stride
    const Senders* senders
    const Piece* pieces
    i64 piece_count
    # Asked between long sums.
    bint (*is_interrupted)() noexcept nogil
