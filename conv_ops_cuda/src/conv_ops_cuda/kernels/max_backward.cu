// The gradient of max and min pools. A cell adds the gradients of the windows that chose it.

#include <covers.cuh>

KERNEL max_backward(const In* __restrict__ grad, const i64* __restrict__ indices,
                    Out* __restrict__ image, Geometry g) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    const Index first_cell = flat_cell(g, place.at);
    Total totals[TILE] = {};
    for_each_cover(g, place, [&](int run, const Cover& cover) {
        const Index offset = pooled_offset(g, place, flat_window(g, cover.window));
        In shares[PACK];
        i64 chosen[PACK];
        load<PACK>(shares, grad + offset);
        load<PACK>(chosen, indices + offset);
#pragma unroll
        for (int lane = 0; lane < PACK; lane++) {
            const bool wins = cover.real & (Index(chosen[lane]) == first_cell + run);
            totals[run * PACK + lane] += wins ? convert<Total>(shares[lane]) : 0;
        }
    });
    store_cells(image, g, place, totals);
}
