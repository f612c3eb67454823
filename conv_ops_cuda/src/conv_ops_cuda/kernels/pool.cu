// Pools over FIXED windows. A thread reduces a tile of whole windows.

#include <results.cuh>
#include <strips.cuh>

// Padding holds a value that changes no result, so only a pool with INDICES tests for it.
DEVICE void reduce_by_rows(Reducer (&tile)[TILE], const In* image, const Geometry& g,
                           const Place& place, const Options& options) {
#pragma unroll(UNROLLED_ROWS)
    for (int row = 0; row < ROWS; row++) {
        const Strip strip(image, g, place, row, Reducer::neutral());
#pragma unroll
        for (int i = 0; i < TILE; i++) {
#pragma unroll
            for (int tap = 0; tap < ROW_TAPS; tap++) {
                const int spot = spot_of(i / PACK, tap);
                if (!INDICES || strip.on_data[spot])
                    tile[i].add(convert<Value>(strip.values[item_of(i, tap)]),
                                strip.first_cell + spot * GAP, options);
            }
        }
    }
}

// Windows that overlap share the reduction of each column.
DEVICE void reduce_by_columns(Reducer (&tile)[TILE], const In* image, const Geometry& g,
                              const Place& place, const Options& options) {
    Reducer columns[SPOTS * PACK];
#pragma unroll(UNROLLED_ROWS)
    for (int row = 0; row < ROWS; row++) {
        const Strip strip(image, g, place, row, Reducer::neutral());
#pragma unroll
        for (int i = 0; i < SPOTS * PACK; i++)
            columns[i].add(convert<Value>(strip.values[i]), 0, options);
    }
#pragma unroll
    for (int i = 0; i < TILE; i++) {
        tile[i] = columns[item_of(i, 0)];
#pragma unroll
        for (int tap = 1; tap < ROW_TAPS; tap++) tile[i].merge(columns[item_of(i, tap)], options);
    }
}

KERNEL pool(const In* __restrict__ image, Out* __restrict__ pooled, i64* __restrict__ indices,
            Geometry g, Options options) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    Reducer tile[TILE];
    if constexpr (BY_COLUMNS) reduce_by_columns(tile, image, g, place, options);
    else reduce_by_rows(tile, image, g, place, options);
    store_results(pooled, indices, g, place, tile, options);
}
