// Pools over FIXED windows. A thread reduces a tile of whole windows.

#include <results.cuh>
#include <strips.cuh>

KERNEL pool(const In* __restrict__ image, Out* __restrict__ pooled, i64* __restrict__ indices,
            Geometry g, Options options) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    Reducer tile[TILE];
#pragma unroll(UNROLLED_ROWS)
    for (int row = 0; row < ROWS; row++) {
        const Strip strip(image, g, place, row, In());
#pragma unroll
        for (int i = 0; i < TILE; i++) {
#pragma unroll
            for (int tap = 0; tap < ROW_TAPS; tap++) {
                const int spot = spot_of(i / PACK, tap);
                if (strip.on_data[spot])
                    tile[i].add(convert<Value>(strip.value(i, tap)), strip.first_cell + spot * GAP, options);
            }
        }
    }
    store_results(pooled, indices, g, place, tile, options);
}
