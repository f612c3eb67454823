"""What a dense convolution and its weight gradient share: their tiles, and lists of offsets."""

from .items cimport ceil_div, clamp, repeat_list
from .parallel cimport reserve
from .problem cimport Axis, Problem, is_padded, reach_of, span_of
from .staging cimport Staged, list_taps, plan_staging, stage, stencil_in_image
from .tiling cimport (
    BATCH, CHANNEL, SPATIAL, Order, dense_view, fit_tiles, image_order, order_of, start_tiling,
    volume, whole,
)

cdef enum:
    # A product sums about this many terms: enough to pay for starting and storing its sums.
    TERMS = 576
    # These bound each thread's scratch, which a wide dilation would swell.
    MOST_WINDOWS = 2048
    MOST_CHUNK_BYTES = 5 << 20


cdef void plan_dense_tiles(
    DenseTiles* tiles, const Correlation* conv, i64 windows, i64* scratch
) noexcept nogil:
    """Cut tiles of about that many `windows`, and reserve the scratch for reading them."""
    cdef const Problem* problem = &conv.problem
    cdef Tiling* tiling = &tiles.tiling
    cdef Block everything = whole(problem, True)
    cdef const Axis* axis
    cdef int dim, dims = SPATIAL + problem.rank
    cdef i64 longest = <i64>(<double>MOST_WINDOWS ** (1.0 / problem.rank))
    tiles.conv = conv
    tiles.depth = problem.channels // problem.groups
    tiles.filters = problem.filters // problem.groups
    tiles.chunk = max(TERMS // max(conv.taps, 1), 1)
    if problem.channels_last and conv.taps <= TERMS // 16:
        # Whole cache lines of each cell.
        tiles.chunk = ceil_div(tiles.chunk * problem.itemsize, 64) * 64 // problem.itemsize
    if tiles.depth <= tiles.chunk + tiles.chunk // 2:
        tiles.chunk = tiles.depth
    tiles.cost = volume(everything.count, dims) * (1 + conv.taps / 2.0) * tiles.filters
    everything.count[CHANNEL], tiles.stages = 1, False
    start_tiling(tiling, image_order(problem), everything.count)
    for dim in range(SPATIAL, dims):
        axis = &problem.axes[dim - SPATIAL]
        tiling.least[dim] = min(span_of(axis) // axis.stride // axis.kernel, longest)
        tiles.stages |= is_padded(axis)
    fit_tiles(tiling, windows)
    tiles.windows = volume(tiling.step, dims)
    cdef double staged = tiling.step[BATCH]
    for dim in range(SPATIAL, dims):
        axis = &problem.axes[dim - SPATIAL]
        staged *= min(
            reach_of(axis, tiling.step[dim]), span_of(axis) + 2 * axis.kernel * tiling.step[dim]
        )
    cdef double per_channel = (staged + tiles.windows * conv.taps) * problem.itemsize
    tiles.chunk = clamp(<i64>(MOST_CHUNK_BYTES / per_channel), 1, tiles.chunk)
    reserve(scratch, sizeof(Staged))
    if not tiles.stages:
        return
    cdef Tiling chunk
    everything.count = tiling.step
    everything.count[CHANNEL] = tiles.chunk
    start_tiling(&chunk, tiling.order, everything.count)
    chunk.least = everything.count
    tiles.staging.problem, tiles.staging.image = problem, conv.image
    tiles.staging.itemsize = problem.itemsize
    tiles.staging.fill = NULL
    tiles.staging.conversion = NULL
    plan_staging(&tiles.staging, &chunk, tiling.order, 0, 0)
    tiles.buffer = reserve(scratch, tiles.staging.size)


cdef Stencil read_chunk(const DenseTiles* tiles, char* scratch, const Block* tile) noexcept nogil:
    """Return how to read a tile's channels, staged if any tap can miss the data."""
    if tiles.stages:
        return stage(&tiles.staging, <Staged*>scratch, scratch + tiles.buffer, tile)
    return stencil_in_image(&tiles.conv.problem, &tiles.conv.image, tile)


cdef i64 list_windows(
    const DenseTiles* tiles, const Block* tile, const View* view, i64* offsets
) noexcept nogil:
    """Write the offset in `view` of each of a tile's windows, and return how many there are."""
    cdef i64 listed = 1
    cdef int dim
    offsets[0] = 0
    for dim in range(tiles.tiling.order.dims - 1, CHANNEL, -1):
        listed = repeat_list(offsets, listed, tile.count[dim], view.strides[dim])
    return repeat_list(offsets, listed, tile.count[BATCH], view.strides[BATCH])


cdef i64 list_terms(
    const DenseTiles* tiles, const i64* tap_strides, i64 channels, i64 channel_stride, i64* offsets
) noexcept nogil:
    """Write the offset of each tap of each channel, and return how many there are."""
    list_taps(&tiles.conv.problem, tap_strides, offsets)
    return repeat_list(offsets, tiles.conv.taps, channels, channel_stride)


cdef View packed_view(
    const DenseTiles* tiles, char* data, const Block* tile, i64 window_stride, i64 channel_stride
) noexcept nogil:
    """View a buffer that holds a tile's windows in the order of `list_windows`."""
    cdef Order order = order_of(b"no", 2, tiles.conv.problem.rank)
    cdef View view = dense_view(data, &order, tile.count, window_stride)
    view.strides[CHANNEL] = channel_stride
    view.end += tile.count[CHANNEL] * channel_stride
    return view
