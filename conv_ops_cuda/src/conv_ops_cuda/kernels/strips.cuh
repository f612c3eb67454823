// Reading FIXED windows. A row is one choice of tap on every axis but the last; a strip is the part
// of a row that a tile's RUN windows read, loaded once into registers.

DEVICE constexpr int rows_in_window() {
    int rows = 1;
    for (int d = 0; d < LAST; d++) rows *= int(KERNELS::at(d));
    return rows;
}

constexpr int ROWS = rows_in_window(), ROW_TAPS = int(KERNELS::at(LAST));

// A lone window's strip leaves out the cells that dilation skips.
constexpr Index GAP = RUN == 1 && LOAD_WIDTH == 1 ? Index(DILATIONS::at(LAST)) : 1;

// A strip starts SKEW cells before its first tap, at a multiple of LOAD_WIDTH.
DEVICE constexpr int spot_of(int run, int tap) {
    return int((SKEW + run * STRIDES::at(LAST) + tap * DILATIONS::at(LAST)) / GAP);
}

// Which of a strip's values a tap reads, for one of the tile's results.
DEVICE constexpr int item_of(int result, int tap) {
    return spot_of(result / PACK, tap) * PACK + result % PACK;
}

constexpr int SPOTS = (spot_of(RUN - 1, ROW_TAPS - 1) / LOAD_WIDTH + 1) * LOAD_WIDTH;

struct Strip {
    In values[SPOTS * PACK];
    bool on_data[SPOTS];
    Index first_cell, taps[RANK];

    DEVICE Strip(const In* image, const Geometry& g, const Place& place, int row, In fill) {
#pragma unroll
        for (int d = LAST - 1; d >= 0; d--) {
            taps[d] = row % int(KERNELS::at(d));
            row /= int(KERNELS::at(d));
        }
        Index row_cell = 0;
        bool row_on_data = true;
#pragma unroll
        for (int d = 0; d < LAST; d++) {
            const Axis axis = g.axis(d);
            const Index cell =
                source_of(axis, axis.start(place.at[d]) + taps[d] * axis.dilation.value);
            row_on_data &= cell >= 0;
            row_cell = (row_cell + most<Index>(cell, 0)) * g.axes[d + 1].size.value;
        }
        const Axis axis = g.axis(LAST);
        const Index first = axis.start(place.at[LAST]) - SKEW;
        const In* cells = image + image_offset(g, place, row_cell);
        first_cell = row_cell + first;
        Packed<LOAD_WIDTH * PACK, In> padding;
#pragma unroll
        for (int i = 0; i < LOAD_WIDTH * PACK; i++) values[i] = fill;
        padding.pack(values);
#pragma unroll
        for (int spot = 0; spot < SPOTS; spot += LOAD_WIDTH) {
            const Index position = first + spot * GAP;
            const bool real = row_on_data && (PAD_MODE != CONSTANT || axis.holds(position));
#pragma unroll
            for (int i = 0; i < LOAD_WIDTH; i++) on_data[spot + i] = real;
            Packed<LOAD_WIDTH * PACK, In> items = padding;
            const Index cell = PAD_MODE == CONSTANT ? position : source_of(axis, position);
            if (real) items.read(cells + cell * g.step());
            items.unpack(values + spot * PACK);
        }
    }
};
