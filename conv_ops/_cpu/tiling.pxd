# Blocks of an array, views of their memory, and the cutting of an array into tiles.
# Dimensions are numbered batch, channel, then the spatial axes, whatever their memory order.

from .items cimport ceil_div, clamp, i64
from .problem cimport MOST_AXES, Problem, Range, cells_under

cdef enum:
    BATCH = 0
    CHANNEL = 1
    SPATIAL = 2
    MOST_DIMS = MOST_AXES + 2

cdef struct Block:
    i64[MOST_DIMS] start, count

# The dimensions from outermost to innermost.
cdef struct Order:
    int dims
    int[MOST_DIMS] at

# Strides are in bytes. Loads may stray within [begin, end).
cdef struct View:
    char* data
    i64[MOST_DIMS] strides
    const char* begin
    const char* end

cdef struct Tiling:
    Order order
    i64 tiles
    i64[MOST_DIMS] total, step, parts
    # A tile is `least` to `most` long, and n of its positions take up n * scale + halo cells.
    i64[MOST_DIMS] least, most, scale, halo


cdef inline Order order_of(const char* groups, int length, int rank) noexcept nogil:
    """Order the dimensions as the letters n, c and o come in `groups`."""
    cdef Order order
    cdef int group, axis
    order.dims = 0
    for group in range(length):
        if groups[group] == c"o":
            for axis in range(rank):
                order.at[order.dims + axis] = SPATIAL + axis
            order.dims += rank
        elif groups[group] != c"k":
            order.at[order.dims] = BATCH if groups[group] == c"n" else CHANNEL
            order.dims += 1
    return order


cdef inline Order image_order(const Problem* problem) noexcept nogil:
    return order_of(b"noc" if problem.channels_last else b"nco", 3, problem.rank)


cdef inline void make_outermost(Order* order, int dim) noexcept nogil:
    """Move `dim` to the front, so that it changes least often."""
    cdef int place
    for place in range(order.dims - 1, 0, -1):
        if order.at[place] == dim:
            order.at[place], order.at[place - 1] = order.at[place - 1], dim


cdef inline Block whole(const Problem* problem, bint pooled) noexcept nogil:
    """All of the image, or with `pooled` all of the windows."""
    cdef Block block
    cdef int dim
    block.count[BATCH], block.count[CHANNEL] = problem.batch, problem.channels
    for dim in range(problem.rank):
        block.count[SPATIAL + dim] = problem.axes[dim].windows if pooled else problem.axes[dim].size
    for dim in range(SPATIAL + problem.rank):
        block.start[dim] = 0
    return block


cdef inline Block cells_under_tile(const Problem* problem, const Block* windows) noexcept nogil:
    """The data that a block of windows can read."""
    cdef Block cells = windows[0]
    cdef Range under
    cdef int dim
    for dim in range(SPATIAL, SPATIAL + problem.rank):
        under = cells_under(&problem.axes[dim - SPATIAL], windows.start[dim], windows.count[dim])
        cells.start[dim], cells.count[dim] = under.start, under.stop - under.start
    return cells


cdef inline Block kernel_of(const Problem* problem) noexcept nogil:
    """All of the taps. Unlike other blocks, this has spatial dimensions only."""
    cdef Block taps
    cdef int axis
    for axis in range(problem.rank):
        taps.start[axis], taps.count[axis] = 0, problem.axes[axis].kernel
    return taps


cdef inline View dense_view(
    const char* data, const Order* order, const i64* counts, i64 itemsize
) noexcept nogil:
    cdef View view
    cdef int place
    for place in range(order.dims - 1, -1, -1):
        view.strides[order.at[place]] = itemsize
        itemsize *= counts[order.at[place]]
    view.data, view.begin, view.end = <char*>data, data, data + itemsize
    return view


cdef inline View array_view(
    const Problem* problem, const char* data, bint pooled, i64 itemsize
) noexcept nogil:
    cdef Order order = image_order(problem)
    cdef Block block = whole(problem, pooled)
    return dense_view(data, &order, block.count, itemsize)


cdef inline View columns_view(
    const Problem* problem, const char* data, i64* tap_strides
) noexcept nogil:
    """View columns by batch, channel and window, and give the strides of their kernel axes."""
    cdef View view
    cdef i64 size = problem.itemsize
    cdef int group, axis
    for group in range(3, -1, -1):
        if problem.layout[group] == c"n":
            view.strides[BATCH], size = size, size * problem.batch
        elif problem.layout[group] == c"c":
            view.strides[CHANNEL], size = size, size * problem.channels
        else:
            for axis in range(problem.rank - 1, -1, -1):
                if problem.layout[group] == c"k":
                    tap_strides[axis], size = size, size * problem.axes[axis].kernel
                else:
                    view.strides[SPATIAL + axis], size = size, size * problem.axes[axis].windows
    view.data, view.begin, view.end = <char*>data, data, data + size
    return view


cdef inline i64 offset_of(const View* view, const i64* position, int dims) noexcept nogil:
    cdef i64 offset = 0
    cdef int dim
    for dim in range(dims):
        offset += position[dim] * view.strides[dim]
    return offset


cdef inline View view_at(const View* view, const i64* position, int dims) noexcept nogil:
    cdef View moved = view[0]
    moved.data += offset_of(view, position, dims)
    return moved


cdef inline i64 volume(const i64* counts, int dims) noexcept nogil:
    """Multiply counts. It saturates, so that an absurd scratch size fails to allocate."""
    cdef double product = 1
    cdef int dim
    for dim in range(dims):
        product *= counts[dim]
    return <i64>min(product, 2.0 ** 53)


cdef inline void start_tiling(Tiling* tiling, Order order, const i64* total) noexcept nogil:
    cdef int dim
    tiling.order = order
    for dim in range(order.dims):
        tiling.total[dim] = tiling.most[dim] = total[dim]
        tiling.least[dim], tiling.scale[dim], tiling.halo[dim] = 1, 1, 0


cdef inline double footprint(const Tiling* tiling, int dim, i64 count) noexcept nogil:
    return max(<double>count * tiling.scale[dim] + tiling.halo[dim], 1.0)


cdef inline void fit_tiles(Tiling* tiling, double cells) noexcept nogil:
    """Choose tiles of about `cells` cells, as long as can be in the inner dimensions."""
    cdef int place, dim
    cdef i64 step
    for dim in range(tiling.order.dims):
        tiling.least[dim] = clamp(tiling.least[dim], 1, tiling.most[dim])
        cells /= footprint(tiling, dim, tiling.least[dim])
    tiling.tiles = 1
    for place in range(tiling.order.dims - 1, -1, -1):
        dim = tiling.order.at[place]
        cells *= footprint(tiling, dim, tiling.least[dim])
        step = tiling.total[dim]
        tiling.parts[dim] = min(step, 1)
        if step > tiling.most[dim] or (step > 1 and footprint(tiling, dim, step) > cells):
            step = <i64>min((cells - tiling.halo[dim]) / tiling.scale[dim], tiling.most[dim])
            step = max(step, tiling.least[dim])
            step = ceil_div(tiling.total[dim], ceil_div(tiling.total[dim], step))
            tiling.parts[dim] = ceil_div(tiling.total[dim], step)
        tiling.step[dim] = step
        tiling.tiles *= tiling.parts[dim]
        cells /= footprint(tiling, dim, step)


cdef inline void fit_shared_tiles(Tiling* tiling, double cells, double cost) noexcept nogil:
    """As `fit_tiles`, but cut costly work finely enough for threads to share and stop it."""
    cdef double pieces = max(min(cost / 100e3, 64.0), cost / 100e6)
    cdef int dim
    fit_tiles(tiling, cells)
    if tiling.tiles >= pieces or pieces < 2:
        return
    # Halos are left out of this, or tiles would be many times too small.
    cdef Tiling finer = tiling[0]
    for dim in range(tiling.order.dims):
        finer.most[dim], finer.scale[dim], finer.halo[dim] = tiling.step[dim], 1, 0
    fit_tiles(&finer, volume(tiling.total, tiling.order.dims) / pieces)
    tiling.tiles = finer.tiles
    tiling.step = finer.step
    tiling.parts = finer.parts


cdef inline Block tile_at(const Tiling* tiling, i64 index) noexcept nogil:
    cdef Block block
    cdef int place, dim
    cdef i64 part
    for place in range(tiling.order.dims - 1, -1, -1):
        dim, part = tiling.order.at[place], 0
        if tiling.parts[dim] > 1:
            index, part = index // tiling.parts[dim], index % tiling.parts[dim]
        block.start[dim] = part * tiling.step[dim]
        block.count[dim] = min(tiling.step[dim], tiling.total[dim] - block.start[dim])
    return block


cdef inline bint advance(i64* position, const Block* block, int first, int stop) noexcept nogil:
    """Step through dimensions [first, stop) of a block in row-major order. False at the end."""
    cdef int dim
    for dim in range(stop - 1, first - 1, -1):
        position[dim] += 1
        if position[dim] < block.start[dim] + block.count[dim]:
            return True
        position[dim] = block.start[dim]
    return False
