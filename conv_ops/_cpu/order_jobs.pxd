# What medians and modes ask of row kernels.
#
# They work on keys: integers as wide as the items, which order as the items do. One-byte keys are
# unsigned and wider ones signed. Every NaN has the highest key.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from .items cimport i64

ctypedef fused Key:
    uint8_t
    int16_t
    int32_t
    int64_t

cdef enum:
    # Counts share the keys' lanes, which may be bytes.
    MOST_LANE_TAPS = 255
    LARGEST_NETWORK = 25
    BYTE_VALUES = 256
    MOST_VOTES = 32767

cdef struct Coding:
    int kind
    # A mode counts 0.0 and -0.0 as one value.
    bint merges_zeros

# Turns the `width` items at `dst` into keys, and may overwrite one vector after them.
cdef struct Encode:
    Coding coding
    bint found_nan

# dst = the median or mode of the items at src + offsets[tap]. The last offset is the largest.
cdef struct Rank:
    Coding coding
    bint is_mode, omit_nan
    i64 taps
    const i64* offsets
    # If not 0, this many bytes after each item lies a mark: 1 to skip the item, or else 0.
    i64 marks
    # Whether the source holds keys instead. Only a median of two taps may.
    bint reads_keys
    # Aligned room for `rank_room(taps)` bytes.
    char* room

# A median of bytes over `height` rows and `breadth` columns, which move one at a time.
cdef struct Histograms:
    Coding coding
    i64 height, breadth
    i64 marks
    # Aligned room for BYTE_VALUES counts per column of the source, and for one column more.
    int16_t* counts

# dst[i] = the commonest of `labels`, which rise, in the box of int16 items that starts at src[i].
# The box has `taps` along each axis, `pitches` items apart. Loads and stores stray past the end.
cdef struct Votes:
    const uint8_t* labels
    i64 label_count
    int rank
    const i64* taps
    const i64* pitches
    # Room for as many items as the source has.
    int16_t* counts
    int16_t* most


cdef inline i64 rank_room(i64 taps) noexcept nogil:
    return 64 * (2 * taps + 4)


cdef inline Key highest_key(Key like) noexcept nogil:
    if Key is uint8_t:
        return 255
    else:
        return <Key>((<size_t>1 << (8 * sizeof(Key) - 1)) - 1)
