// Pools over FIXED windows. A thread reduces each strip along its row, and then the rows.

#include <results.cuh>
#include <strips.cuh>

// Reduces one window's taps in a strip. The strip is cut into blocks of ROW_TAPS taps, so a window
// is the end of one block and the start of the next. The compiler works out each such piece once,
// and overlapping windows then cost three steps each, whatever their length.
DEVICE Reducer reduce_row(const Strip& strip, int result, const Options& options) {
    auto single = [&](int tap) {
        // Padding holds a value that changes no result.
        const int spot = spot_of(result / PACK, tap);
        const Index cell = strip.on_data[spot] ? strip.first_cell + spot * GAP : -1;
        return Reducer::of(convert<Value>(strip.values[item_of(result, tap)]), cell, options);
    };
    const int cut = ROW_TAPS - result / PACK * STRIDES::at(LAST) / DILATIONS::at(LAST) % ROW_TAPS;
    Reducer head = single(cut - 1), tail;
#pragma unroll
    for (int tap = ROW_TAPS - 2; tap >= 0; tap--)
        if (tap < cut - 1) head = single(tap).then(head, options);
#pragma unroll
    for (int tap = 1; tap < ROW_TAPS; tap++)
        if (tap >= cut) tail = tap == cut ? single(tap) : tail.then(single(tap), options);
    return cut == ROW_TAPS ? head : head.then(tail, options);
}

KERNEL pool(const In* __restrict__ image, Out* __restrict__ pooled, i64* __restrict__ indices,
            Geometry g, Options options) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    const Strips strips(image, g, place);
    Reducer tile[TILE];
#pragma unroll(UNROLLED_ROWS)
    for (int row = 0; row < ROWS; row++) {
        const Strip strip = strips.read(row, Reducer::neutral());
        Reducer parts[LINE];
#pragma unroll
        for (int i = 0; i < LINE; i++) parts[i] = reduce_row(strip, i, options);
#pragma unroll
        for (int line = 0; line < DEPTH; line++) {
            const int tap = first_tap(row, line);
            if (tap < 0) continue;
#pragma unroll
            for (int i = 0; i < LINE; i++) {
                Reducer& window = tile[line * LINE + i];
                const bool starts = UNROLLED_ROWS == ROWS && tap == 0;
                window = starts ? parts[i] : window.then(parts[i], options);
            }
        }
    }
    store_results(pooled, indices, g, place, tile, options);
}
