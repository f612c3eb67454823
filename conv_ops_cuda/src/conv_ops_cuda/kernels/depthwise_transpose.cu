// The adjoint of depthwise.cu.

#include <covers.cuh>
#include <filters.cuh>

KERNEL depthwise_transpose(const In* __restrict__ convolved, const In* __restrict__ weights,
                           const In* __restrict__ bias, Out* __restrict__ image, Geometry g,
                           Divisor channels) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    const Filters filters(weights, g, place, channels);
    Total totals[TILE] = {};
    for_each_cover(g, place, [&](int run, const Cover& cover) {
        Index tap = 0;
#pragma unroll
        for (int d = 0; d < RANK; d++) tap = tap * g.axis(d).kernel + cover.tap[d];
        In values[PACK], factors[PACK];
        load<PACK>(values, convolved + pooled_offset(g, place, flat_window(g, cover.window)));
        filters.read(factors, tap);
#pragma unroll
        for (int lane = 0; lane < PACK; lane++) {
            const Total term = convert<Total>(values[lane]) * convert<Total>(factors[lane]);
            totals[run * PACK + lane] += cover.real ? term : 0;
        }
    });
    filters.add_bias(totals, bias);
    store_cells(image, g, place, totals);
}
