// Writes a tile of finished Reducers.

DEVICE void store_results(Out* pooled, i64* indices, const Geometry& g, const Place& place,
                          const Reducer (&tile)[TILE], const Options& options) {
    Out values[TILE];
    Index cells[TILE];
    Place one = place;
#pragma unroll
    for (int i = 0; i < TILE; i++) {
        // A window that overhangs the row could have a divisor of 0.
        one.at[LAST] = least<Index>(place.at[LAST] + i / PACK, g.axes[LAST].windows.value - 1);
        values[i] = convert<Out>(tile[i].result(g, one.at, options));
        cells[i] = tile[i].index();
    }
    store_windows(pooled, g, place, values);
    if constexpr (INDICES) store_windows(indices, g, place, cells);
}
