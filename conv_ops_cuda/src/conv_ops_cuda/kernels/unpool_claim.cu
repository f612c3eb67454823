// The first half of max_unpool: each cell learns the last window that names it, counted from 1.
// An integer maximum is the same in any order. `fault` is as in check_indices.cu.

KERNEL unpool_claim(const i64* __restrict__ indices, Unsigned* __restrict__ claims,
                    u64* __restrict__ fault, Geometry g) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    const i64 cell = indices[item];
    if (cell >= 0 && cell < g.cells)
        atomicMax(claims + image_offset(g, place, Index(cell)),
                  Unsigned(flat_window(g, place.at) + 1));
    else if (cell != -1) atomicMax(fault, u64(g.items - item));
}
