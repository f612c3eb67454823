// im2col where the columns' fastest axis is a position or the channel. A thread copies every tap of
// its windows, or if SPREAD, one row of them.

#include <columns.cuh>
#include <strips.cuh>

static_assert(DEPTH == 1);

KERNEL im2col(const In* __restrict__ image, In* __restrict__ columns, Geometry g, Columns layout,
              In fill) {
    const Index item = Index(blockIdx.x / (SPREAD ? ROWS : 1)) * BLOCK + Index(threadIdx.x);
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    const Strips strips(image, g, place);
    Frame frame = windows_at(g, place);
    frame.offset = layout.start(place) + flat_window(g, place.at) * layout.window;
    frame.step = ADJACENT_WINDOWS ? 1 : layout.window;
    frame.apart = layout.lane;
#pragma unroll
    for (int turn = 0; turn < (SPREAD ? 1 : ROWS); turn++) {
        const int row = SPREAD ? blockIdx.x % ROWS : turn;
        const Strip strip = strips.read(row, fill);
#pragma unroll
        for (int tap = 0; tap < ROW_TAPS; tap++) {
            In items[LINE];
#pragma unroll
            for (int i = 0; i < LINE; i++) items[i] = strip.values[item_of(i, tap)];
            In* target = columns + (row * ROW_TAPS + tap) * layout.tap;
            store_line<ADJACENT_LANES>(target, frame, 0, items);
        }
    }
}
