// The gradient of averages and sums. A cell adds its share of every window that holds it.

#include <covers.cuh>
#include <options.cuh>

KERNEL avg_backward(const In* __restrict__ grad, Out* __restrict__ image, Geometry g,
                    Options options) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    Total totals[TILE] = {};
    for_each_cover(g, place, [&](int run, const Cover& cover) {
        const Total divisor = divisor_of<Total, DIVISOR>(g, cover.window, options);
        In grads[PACK];
        load<PACK>(grads, grad + pooled_offset(g, place, flat_window(g, cover.window)));
#pragma unroll
        for (int lane = 0; lane < PACK; lane++) {
            const Total share = convert<Total>(grads[lane]) / divisor;
            totals[run * PACK + lane] += cover.real ? share : 0;
        }
    });
    store_cells(image, g, place, totals);
}
