// The gradient of max and min pools. A cell adds the gradients of the windows that chose it.

#include <covers.cuh>

// Reading only the low words of adjacent indices would take a load for each.
DEVICE Unsigned narrowed(i64 index) {
    return Unsigned(CHANNELS_LAST && PACK > 1 && sizeof(Index) == 4 ? index | index >> 32 : index);
}

KERNEL max_backward(const In* __restrict__ grad, const i64* __restrict__ indices,
                    Out* __restrict__ image, Geometry g) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    Total totals[TILE] = {};
    const Entries<In> grads(grad, g, place);
    const Entries<i64> choices(indices, g, place);
    for_each_cover(g, place, [&](const Cover& cover) {
        In shares[PACK];
        i64 chosen[PACK];
        grads.read(shares, cover);
        choices.read(chosen, cover);
        cover.for_each_cell(g, [&](int spot, Index) {
#pragma unroll
            for (int lane = 0; lane < PACK; lane++) {
                Total& total = totals[spot * PACK + lane];
                const bool wins = narrowed(chosen[lane]) == cell_in_tile(g, place, spot);
                total = wins ? total + convert<Total>(shares[lane]) : total;
            }
        });
    });
    store_tile(image, cells_at(g, place), totals);
}
