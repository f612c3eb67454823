# Sorting, selecting and counting in an array of keys, each in linear time.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from .items cimport i64
from .order_jobs cimport Key, highest_key
from .parallel cimport is_interrupted

cdef enum:
    MOST_BINS = 2048
    MOST_INSERTED_KEYS = 24
    MOST_UNINTERRUPTED_KEYS = 1 << 20

# The lowest key, and how far above it the highest lies.
cdef struct Extent:
    i64 lowest
    uint64_t reach


cdef inline uint64_t height_of(Key key, Extent extent) noexcept nogil:
    return <uint64_t>key - <uint64_t>extent.lowest


cdef inline Extent extent_of(Key* keys, i64 count) noexcept nogil:
    cdef Key lowest = keys[0], highest = lowest
    cdef i64 i
    for i in range(count):
        lowest, highest = min(lowest, keys[i]), max(highest, keys[i])
    return Extent(lowest, <uint64_t>highest - <uint64_t>lowest)


cdef inline void count_digits(
    Key* keys, i64 count, Extent extent, int shift, uint64_t mask, i64* bins
) noexcept nogil:
    cdef i64 i
    memset(bins, 0, (min(extent.reach >> shift, mask) + 1) * sizeof(i64))
    for i in range(count):
        bins[height_of(keys[i], extent) >> shift & mask] += 1


cdef inline void sort_by_bytes(
    Key* keys, Key* spare, uint32_t* places, uint32_t* spare_places, i64 count, Extent extent,
    int first_bit,
) noexcept nogil:
    """Sort by the bits from `first_bit` up."""
    cdef i64[256] bins
    cdef i64 i, digit, to
    cdef int shift = first_bit
    while shift < 64 and extent.reach >> shift:
        if count > MOST_UNINTERRUPTED_KEYS and is_interrupted():
            return
        count_digits(keys, count, extent, shift, 255, bins)
        to = 0
        for digit in range(<i64>min(extent.reach >> shift, <uint64_t>255) + 1):
            bins[digit], to = to, to + bins[digit]
        for i in range(count):
            digit = height_of(keys[i], extent) >> shift & 255
            to = bins[digit]
            bins[digit], spare[to] = to + 1, keys[i]
            if places != NULL:
                spare_places[to] = places[i]
        keys, spare, places, spare_places = spare, keys, spare_places, places
        shift += 8
    if (shift - first_bit) % 16:
        memcpy(spare, keys, count * sizeof(Key))
        if places != NULL:
            memcpy(spare_places, places, count * sizeof(uint32_t))


cdef inline void sort_by_insertion(Key* keys, uint32_t* places, i64 count) noexcept nogil:
    cdef i64 i, to
    for i in range(1, count):
        to = i
        while to and keys[to - 1] > keys[to]:
            keys[to - 1], keys[to] = keys[to], keys[to - 1]
            if places != NULL:
                places[to - 1], places[to] = places[to], places[to - 1]
            to -= 1


cdef inline void sort_keys(
    Key* keys, Key* spare, uint32_t* places, uint32_t* spare_places, i64 count, Extent extent
) noexcept nogil:
    """Sort by enough leading bits to part most keys, and then each run that they leave tied.

    `places` move with their keys, and may be NULL.
    """
    cdef int first_bit = 0, bits = 24 if count < 8192 else 32
    cdef i64 stop, start = 0
    cdef uint32_t* tied
    while Key is int64_t and extent.reach >> first_bit >> bits:
        first_bit += 1
    sort_by_bytes(keys, spare, places, spare_places, count, extent, first_bit)
    for stop in range(1, count + 1 if first_bit else 0):
        if stop < count and not (
            height_of(keys[stop], extent) ^ height_of(keys[stop - 1], extent)
        ) >> first_bit:
            continue
        tied = places + start if places != NULL else places
        if stop - start <= MOST_INSERTED_KEYS:
            sort_by_insertion(keys + start, tied, stop - start)
        else:
            sort_by_bytes(
                keys + start, spare, tied, spare_places, stop - start,
                extent_of(keys + start, stop - start), 0,
            )
        start = stop


cdef inline void find_middles(Key* keys, i64 count, Key* low, Key* high) noexcept nogil:
    """Narrow the keys down to the bin that holds their middle, until one value is left."""
    cdef i64[MOST_BINS] bins
    cdef i64 i, kept, rank = (count - 1) // 2, gap = 1 - count % 2
    cdef Key key, below, above
    cdef uint64_t digit
    cdef Extent extent
    cdef int shift
    while True:
        extent, shift, digit = extent_of(keys, count), 0, 0
        while extent.reach >> shift >= <uint64_t>min(count + 8, <i64>MOST_BINS):
            shift += 1
        count_digits(keys, count, extent, shift, MOST_BINS - 1, bins)
        while bins[digit] <= rank:
            rank, digit = rank - bins[digit], digit + 1
        if rank + gap == bins[digit]:
            break
        if not shift:
            low[0] = high[0] = <Key>(extent.lowest + digit)
            return
        kept = 0
        for i in range(count):
            key = keys[i]
            keys[kept] = key
            kept += height_of(key, extent) >> shift == digit
        count = kept
    # One middle key ends this bin, and the other starts a later one.
    below, above = <Key>extent.lowest, highest_key(keys[0])
    for i in range(count):
        key = keys[i]
        kept = -<i64>(height_of(key, extent) >> shift <= digit)
        below = max(below, <Key>(key & kept | below & ~kept))
        above = min(above, <Key>(above & kept | key & ~kept))
    low[0], high[0] = below, above


cdef inline Key find_commonest(Key* keys, Key* spare, i64 count) noexcept nogil:
    """Return the smallest of the commonest keys. Byte keys need no `spare`."""
    cdef i64[MOST_BINS] bins
    cdef Extent extent = extent_of(keys, count)
    cdef i64 i, best = 0, run = 0, longest = 0
    if Key is uint8_t or extent.reach < MOST_BINS:
        count_digits(keys, count, extent, 0, MOST_BINS - 1, bins)
        for i in range(<i64>extent.reach + 1):
            if bins[i] > longest:
                best, longest = i, bins[i]
        return <Key>(extent.lowest + best)
    sort_keys(keys, spare, <uint32_t*>NULL, <uint32_t*>NULL, count, extent)
    for i in range(1, count):
        run = (run + 1) * (keys[i] == keys[i - 1])
        if run > longest:
            best, longest = i, run
    return keys[best]
