# A thread's table of where one axis's windows lie, so that row kernels work out no geometry.

from libc.stdint cimport int32_t

from .gradient_jobs cimport Extents
from .items cimport i64, i128
from .jobs cimport SLACK
from .problem cimport Axis, Taps, data_taps

cdef enum:
    # A longer axis is listed a stretch at a time.
    MOST_ENTRIES = 32768
    STRETCH_ENTRIES = 2048

# What a table holds now. It starts as zeros.
cdef struct Listing:
    i64 start, count
    bint unpadded


cdef inline i64 most_listed(const Axis* axis, i64 repeats) noexcept nogil:
    """How many windows `extents_of` can give at once."""
    return axis.windows if axis.windows * repeats <= MOST_ENTRIES else STRETCH_ENTRIES // repeats


cdef inline i64 extents_size(const Axis* axis, i64 repeats) noexcept nogil:
    return 2 * sizeof(int32_t) * most_listed(axis, repeats) * repeats + SLACK


cdef inline void list_extents(
    int32_t* firsts, int32_t* counts, const Axis* axis, i64 start, i64 count, i64 repeats
) noexcept nogil:
    # An adaptive window's edge is `edge + rest / windows`, which is stepped to save dividing.
    cdef i64 edge = data_taps(axis, start).first, rest = <i128>start * axis.size % axis.windows
    cdef i64 step = axis.size // axis.windows, rest_step = axis.size % axis.windows, window, entry
    cdef Taps taps
    for window in range(count):
        if axis.adaptive:
            taps.first, edge, rest = edge, edge + step, rest + rest_step
            if rest >= axis.windows:
                edge, rest = edge + 1, rest - axis.windows
            taps.count = edge + (rest > 0) - taps.first
        else:
            taps = data_taps(axis, start + window)
        for entry in range(window * repeats, (window + 1) * repeats):
            firsts[entry], counts[entry] = taps.first if taps.count else 0, taps.count


cdef inline Extents extents_of(
    Listing* listing, char* table, const Axis* axis, i64 start, i64 count, i64 repeats
) noexcept nogil:
    """Return the extents of `count` windows from `start`, each listed `repeats` times."""
    cdef i64 room = most_listed(axis, repeats), skipped = 0
    cdef int32_t* firsts = <int32_t*>table
    cdef int32_t* counts = firsts + room * repeats
    cdef bint unpadded = False
    if room == axis.windows:
        skipped, start, count = start * repeats, 0, room
    elif not axis.adaptive:
        unpadded = (
            data_taps(axis, start).count == axis.kernel == data_taps(axis, start + count - 1).count
        )
    if count > listing.count or not (start == listing.start or (unpadded and listing.unpadded)):
        list_extents(firsts, counts, axis, start, count, repeats)
        listing[0] = Listing(start, count, unpadded)
    return Extents(firsts + skipped, counts + skipped, (start - listing.start) * axis.stride)
