// Writes a tile of finished Reducers.

DEVICE void store_results(Out* pooled, i64* indices, const Geometry& g, const Place& place,
                          const Reducer (&tile)[TILE], const Options& options) {
    Out values[TILE];
    Index cells[TILE];
#pragma unroll
    for (int i = 0; i < TILE; i++) {
        const Place window = window_in_tile(g, place, i / PACK);
        values[i] = convert<Out>(tile[i].result(g, window.at, options));
        cells[i] = tile[i].index();
    }
    store_tile(pooled, windows_at(g, place), values);
    if constexpr (INDICES) store_tile(indices, windows_at(g, place), cells);
}
