from .correlation cimport Correlation
from .items cimport i64, repeat_list
from .staging cimport Staging, Stencil
from .tiling cimport Block, Tiling, View

# How a dense convolution is cut: into tiles of windows, and chunks of each group's channels.
cdef struct DenseTiles:
    const Correlation* conv
    Tiling tiling
    Staging staging
    bint stages
    # A group's channels and filters, a chunk's channels, and the most windows in a tile.
    i64 depth, filters, chunk, windows
    double cost
    # The offset in the scratch of the staged cells. A `Staged` starts the scratch.
    i64 buffer


cdef void plan_dense_tiles(
    DenseTiles* tiles, const Correlation* conv, i64 windows, i64* scratch
) noexcept nogil
cdef Stencil read_chunk(const DenseTiles* tiles, char* scratch, const Block* tile) noexcept nogil
cdef i64 list_windows(
    const DenseTiles* tiles, const Block* tile, const View* view, i64* offsets
) noexcept nogil
cdef i64 list_terms(
    const DenseTiles* tiles, const i64* tap_strides, i64 channels, i64 channel_stride, i64* offsets
) noexcept nogil
cdef View packed_view(
    const DenseTiles* tiles, char* data, const Block* tile, i64 window_stride, i64 channel_stride
) noexcept nogil


cdef inline i64 pitch_of(i64 size) noexcept nogil:
    """An odd number of cache lines, so that rows this far apart use every set of the cache."""
    return ((size + 63) // 64 | 1) * 64


cdef inline i64* list_evenly(char* table, i64 count, i64 stride) noexcept nogil:
    (<i64*>table)[0] = 0
    repeat_list(<i64*>table, 1, count, stride)
    return <i64*>table
