# The job of the `pick` row kernel: rows of results, each made of any items of a few source rows.

from .items cimport i64
from .jobs cimport Sweep

# A loop, and how far each turn moves in bytes.
cdef struct Turns:
    i64 count, dst, src

# One or two vectors of a source row, and how many permutations are taken from them.
cdef struct Load:
    i64 src, picks

# One vector of `count` results, repeated along the row.
cdef struct Step:
    i64 dst, count
    Turns repeats
    const Load* loads
    i64 load_count
    # The highest offset of a load.
    i64 furthest
    # The picks of each load if all have as many, or else 0.
    i64 picks
    # Whether each load is of two vectors, and whether any result sits out any pick.
    bint paired, ragged
    # Each lane's divisor, and then for each pick each lane's source lane, or -1 for none.
    const char* vectors

# Rows of results, and the source rows that each of their loads combines. The first offset is 0.
cdef struct Rows:
    i64 dst, src
    Turns turns
    i64 taps
    const i64* offsets
    # The highest of `offsets`.
    i64 furthest
    # Multiplies each lane's divisor.
    double divisor

# The span's blocks and rows are planes here, and each has all of `rows`.
cdef struct Picks:
    Sweep sweep
    const Rows* rows
    const Rows* rows_end
    const Step* steps
    const Step* steps_end
    bint divides
    # How many planes go through the tables together, and how far on to prefetch the source.
    i64 planes, src_ahead
    # Where in a plane prefetching as one stream starts, and how far it moves with each step.
    i64 stream_start, stream_advance
