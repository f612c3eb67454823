from .items cimport i64
from .pick_jobs cimport Picks
from .sources cimport Sources

cdef enum:
    MOST_SOURCES = 64

# How a row's results fill vectors. Each result is a cell of `channels` adjacent items.
cdef struct Packing:
    const Sources* line
    int work
    # Whether taking a source twice is harmless, and whether part of a vector is quick to store.
    bint repeats_picks, masks_stores
    i64 channels, channel_pitch, src_size, dst_size, lanes
    # The results in one step, and how many items one of its loads may span.
    i64 cells, load_items


cdef double choose_packing(Packing* packing, i64 results, double taps) noexcept nogil
cdef i64 table_size(const Packing* packing, i64 results) noexcept nogil
cdef void fill_table(
    const Packing* packing, char* table, i64 start, i64 count, Picks* job
) noexcept nogil
