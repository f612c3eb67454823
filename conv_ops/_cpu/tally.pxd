# A sliding window's histogram. Its cells hold ids: 0 to be skipped, or else their value's rank
# among the distinct values nearby, from 1.

from libc.stdint cimport int32_t, uint32_t

from .items cimport i64

cdef enum:
    GROUP_SHIFT = 4
    GROUP_IDS = 16
    LAST_ID = 0x7fffffff

cdef struct Tally:
    i64 cells, ids
    int32_t* counts
    # For a median: the count in each group of ids, the group of the last answer, and how many
    # cells lie in the groups before that.
    int32_t* groups
    i64 group, below
    # For a mode: no id has a higher score.
    i64 best

# Cells at each of `offsets` from each of some positions along a line.
cdef struct Slabs:
    const uint32_t* ids
    const i64* offsets
    i64 cells, pitch


cdef inline i64 score_of(i64 count, i64 id) noexcept nogil:
    return count << 31 | (LAST_ID - id) if id else 0


cdef inline void tally_slabs(
    Tally* tally, const Slabs* slabs, i64 first, i64 count, int change, bint is_mode
) noexcept nogil:
    """Add or remove `count` slabs from position `first`. A `change` of 0 scores them again."""
    cdef int32_t* counts = tally.counts
    cdef int32_t* groups = tally.groups
    cdef const i64* offsets = slabs.offsets
    cdef const uint32_t* ids
    cdef i64 slab, i, id, below = 0, best = tally.best, group = tally.group, cells = slabs.cells
    for slab in range(count):
        ids = slabs.ids + first + slab * slabs.pitch
        for i in range(cells):
            id = ids[offsets[i]]
            counts[id] += change
            if not is_mode:
                groups[id >> GROUP_SHIFT] += change
                below += id >> GROUP_SHIFT < group
            elif change >= 0:
                best = max(best, score_of(counts[id], id))
    tally.cells += change * count * cells
    tally.below += change * below
    tally.best = best


cdef inline i64 id_of_rank(Tally* tally, i64 rank) noexcept nogil:
    """Search from the last answer, which is seldom far away."""
    cdef i64 i, group = tally.group, below = tally.below, found
    while below > rank:
        group -= 1
        below -= tally.groups[group]
    while below + tally.groups[group] <= rank:
        below += tally.groups[group]
        group += 1
    tally.group, tally.below, found = group, below, group << GROUP_SHIFT
    for i in range(GROUP_IDS - 1):
        below += tally.counts[(group << GROUP_SHIFT) + i]
        found += below <= rank
    return found


cdef inline i64 commonest_id(Tally* tally, const Slabs* slabs, i64 first, i64 count) noexcept nogil:
    """The tally holds `count` slabs from position `first`, and some id other than 0."""
    cdef i64 id = LAST_ID - (tally.best & LAST_ID), best = 0
    if tally.counts[id] == tally.best >> 31:
        return id
    if tally.ids < tally.cells:
        for id in range(1, tally.ids):
            best = max(best, score_of(tally.counts[id], id))
        tally.best = best
    else:
        tally.best = 0
        tally_slabs(tally, slabs, first, count, 0, True)
    return LAST_ID - (tally.best & LAST_ID)
