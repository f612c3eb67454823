// The gradient of averages and sums. A cell adds its share of every window that holds it.

#include <covers.cuh>
#include <options.cuh>
#include <quotients.cuh>

KERNEL avg_backward(const In* __restrict__ grad, Out* __restrict__ image, Geometry g,
                    Options options) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    Total totals[TILE] = {};
    const Entries<In> entries(grad, g, place);
    for_each_cover(g, place, [&](const Cover& cover) {
        // A cover that is not real reads zeros, which need only a divisor that is not.
        const Total divisor = divisor_of<Total, DIVISOR, 1>(g, cover.window, options);
        In grads[PACK];
        entries.read(grads, cover);
        Total shares[PACK];
#pragma unroll
        for (int lane = 0; lane < PACK; lane++)
            shares[lane] = quotient(convert<Total>(grads[lane]), divisor);
        cover.for_each_cell(g, [&](int spot, Index) {
#pragma unroll
            for (int lane = 0; lane < PACK; lane++) totals[spot * PACK + lane] += shares[lane];
        });
    });
    store_tile(image, cells_at(g, place), totals);
}
