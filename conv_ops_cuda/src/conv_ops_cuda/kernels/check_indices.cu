// Finds the first index that is neither -1 nor a cell of its window. `fault` starts at 0, and
// ends as that index's distance from the end of the array.

KERNEL check_indices(const i64* __restrict__ indices, u64* __restrict__ fault, Geometry g) {
    const Index item = thread_number();
    if (item >= g.items || indices[item] == -1) return;
    const Place place = place_of(g, item);
    bool inside = indices[item] >= 0 && indices[item] < g.cells;
    Index cell = inside ? Index(indices[item]) : 0;
#pragma unroll
    for (int d = LAST; d >= 0; d--) {
        const Axis axis = g.axis(d);
        const Taps taps = data_taps(axis, place.at[d]);
        const Index distance = axis.size.peel(cell) - taps.first;
        const Index tap = axis.dilation.divide(most<Index>(distance, 0));
        inside &= tap * axis.dilation.value == distance && tap < taps.count;
    }
    if (!inside) atomicMax(fault, u64(g.items - item));
}
