// The second half of max_unpool: each cell copies the value of the window that claimed it.

KERNEL unpool_fill(const In* __restrict__ values, const Unsigned* __restrict__ claims,
                   In* __restrict__ image, Geometry g) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    Unsigned windows[TILE] = {};
    load_tile(windows, claims, cells_at(g, place));
    In tile[TILE] = {};
#pragma unroll
    for (int i = 0; i < TILE; i++) {
        const In* lane = values + i % PACK * (CHANNELS_LAST ? 1 : g.windows);
        if (windows[i]) tile[i] = lane[pooled_offset(g, place, Index(windows[i] - 1))];
    }
    store_tile(image, cells_at(g, place), tile);
}
