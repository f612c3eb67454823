// im2col where the image's fastest axis is also the columns'. A thread copies every tap of its
// windows, or if SPREAD, one row of them.

#include <columns.cuh>
#include <strips.cuh>

KERNEL im2col(const In* __restrict__ image, In* __restrict__ columns, Geometry g, Columns layout,
              In fill) {
    const Index item = thread_number();
    if (item >= g.items) return;
    Place place = place_of(g, item);
    const int first_row = SPREAD ? int(place.plane % ROWS) : 0;
    if constexpr (SPREAD) place.plane /= ROWS;
    Index windows_offset = layout.start(place);
#pragma unroll
    for (int d = 0; d < RANK; d++) windows_offset += place.at[d] * layout.window[d];
    const Index room = g.axes[LAST].windows.value - place.at[LAST];
#pragma unroll
    for (int row = 0; row < (SPREAD ? 1 : ROWS); row++) {
        const Strip strip(image, g, place, first_row + row, fill);
        Index offset = windows_offset;
#pragma unroll
        for (int d = 0; d < LAST; d++) offset += strip.taps[d] * layout.tap[d];
#pragma unroll
        for (int tap = 0; tap < ROW_TAPS; tap++) {
            In tile[TILE];
#pragma unroll
            for (int i = 0; i < TILE; i++) tile[i] = strip.values[item_of(i, tap)];
            store_tile(columns + (offset + tap * layout.tap[LAST]), layout.window[LAST], room,
                       tile);
        }
    }
}
