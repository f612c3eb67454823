// Finds the first index that is neither -1 nor a cell of its window. `fault` starts at 0, and
// ends as that index's distance from the end of the array.

DEVICE bool is_valid(const Geometry& g, const Place& window, i64 index) {
    bool inside = u64(index) < u64(g.cells);
    Index cell = inside ? Index(index) : 0;
#pragma unroll
    for (int d = LAST; d >= 0; d--) {
        const Axis axis = g.axis(d);
        const Taps taps = data_taps(axis, window.at[d]);
        const Index distance = (d ? axis.size.peel(cell) : cell) - taps.first;
        const Index tap = axis.dilation.divide(most<Index>(distance, 0));
        inside &= (tap * axis.dilation.value == distance) & (tap < taps.count);
    }
    return inside | (index == -1);
}

KERNEL check_indices(const i64* __restrict__ indices, u64* __restrict__ fault, Geometry g,
                     Index count) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    const Frame frame = windows_at(g, place);
    i64 tile[TILE];
#pragma unroll
    for (int i = 0; i < TILE; i++) tile[i] = -1;
    load_tile(tile, indices, frame);
    Index from_end = 0;
#pragma unroll
    for (int i = 0; i < TILE; i++) {
        const int spot = i / PACK;
        const Index lane = i % PACK * (CHANNELS_LAST ? 1 : frame.apart);
        if (!is_valid(g, window_in_tile(g, place, spot), tile[i])) {
            const Index along = spot / RUN * frame.pitch + spot % RUN * frame.step;
            from_end = most(from_end, count - (frame.offset + along + lane));
        }
    }
    if (from_end) atomicMax(fault, u64(from_end));
}
