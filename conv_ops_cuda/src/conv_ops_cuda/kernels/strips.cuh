// Reading FIXED windows. A strip is the part of one row of the image that a line of a tile reads,
// loaded once into registers. The lines of a tile share the strips that they have in common.

constexpr int ROW_TAPS = int(KERNELS::at(LAST));

// How many rows a tile reads along an axis other than the last.
DEVICE constexpr int rows_along(int d) {
    if (run_along(d) == 1) return int(KERNELS::at(d));
    return int((DEPTH - 1) * STRIDES::at(d) + (KERNELS::at(d) - 1) * DILATIONS::at(d) + 1);
}

DEVICE constexpr int rows_in_tile() {
    int rows = 1;
    for (int d = 0; d < LAST; d++) rows *= rows_along(d);
    return rows;
}

constexpr int ROWS = rows_in_tile();

// Returns the number of the first tap that a line has in one of the tile's rows, or -1.
DEVICE constexpr int first_tap(int row, int line) {
    if (DEPTH == 1) return row * ROW_TAPS;
    constexpr int KERNEL_ROWS = int(KERNELS::at(DEEP)), DILATION = int(DILATIONS::at(DEEP));
    const int distance = row % rows_along(DEEP) - line * int(STRIDES::at(DEEP));
    if (distance < 0 || distance % DILATION || distance / DILATION >= KERNEL_ROWS) return -1;
    return (row / rows_along(DEEP) * KERNEL_ROWS + distance / DILATION) * ROW_TAPS;
}

// A lone window's strip leaves out the cells that dilation skips.
constexpr Index GAP = RUN == 1 && LOAD_WIDTH == 1 ? Index(DILATIONS::at(LAST)) : 1;

// A strip starts SKEW cells before its first tap, at a multiple of LOAD_WIDTH.
DEVICE constexpr int spot_of(int run, int tap) {
    return int((SKEW + run * STRIDES::at(LAST) + tap * DILATIONS::at(LAST)) / GAP);
}

// Which of a strip's values a tap reads, for one of a line's results.
DEVICE constexpr int item_of(int result, int tap) {
    return spot_of(result / PACK, tap) * PACK + result % PACK;
}

constexpr int SPOTS = (spot_of(RUN - 1, ROW_TAPS - 1) / LOAD_WIDTH + 1) * LOAD_WIDTH;

struct Strip {
    In values[SPOTS * PACK];
    bool on_data[SPOTS];
    Index first_cell;
};

// Reads start from the tile's corner, even if that is in the padding, so that they lie at the same
// distances in every tile. A pad mode reads any cell of the plane.
struct Strips {
    static constexpr bool PLAIN = PAD_MODE == CONSTANT;
    const Geometry& g;
    const Place corner;
    const Index start;
    const Origin<In> origin;

    static DEVICE Place corner_of(const Geometry& g, Place place) {
#pragma unroll
        for (int d = 0; d < RANK; d++) place.at[d] = g.axis(d).start(place.at[d]);
        place.at[LAST] -= SKEW;
        return place;
    }

    DEVICE Strips(const In* image, const Geometry& geometry, const Place& place)
        : g(geometry),
          corner(corner_of(g, place)),
          start(PLAIN ? flat_cell(g, corner.at) : 0),
          origin(image + image_offset(g, place, start), g.cells) {}

    DEVICE Strip read(int row, In fill) const {
        Index at[RANK] = {};
        bool row_on_data = true;
#pragma unroll
        for (int d = LAST - 1; d >= 0; d--) {
            const Axis axis = g.axis(d);
            at[d] = (d ? row % rows_along(d) : row) * (run_along(d) == 1 ? axis.dilation.value : 1);
            row /= rows_along(d);
            if constexpr (PLAIN) row_on_data &= axis.holds(corner.at[d] + at[d]);
            else at[d] = source_of(axis, corner.at[d] + at[d]);
        }
        const Axis axis = g.axis(LAST);
        const Index row_cell = flat_cell(g, at);
        Strip strip;
        strip.first_cell = start + row_cell;
#pragma unroll
        for (int spot = 0; spot < SPOTS; spot += LOAD_WIDTH) {
            const Index position = corner.at[LAST] + spot * GAP;
            const bool real = row_on_data & (!PLAIN || axis.holds(position));
#pragma unroll
            for (int i = 0; i < LOAD_WIDTH; i++) strip.on_data[spot + i] = real;
            const Index along = PLAIN ? spot * GAP : source_of(axis, position);
            origin.read<LOAD_WIDTH>(strip.values + spot * PACK, row_cell * g.step(),
                                    along * g.step(), real, fill);
        }
        return strip;
    }
};
