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
    const Entries<In> entries(convolved, g, place);
    for_each_cover(g, place, [&](const Cover& cover) {
        In values[PACK];
        entries.read(values, cover);
        cover.for_each_cell(g, [&](int spot, Index tap) {
            In factors[PACK];
            filters.read(factors, tap);
#pragma unroll
            for (int lane = 0; lane < PACK; lane++) {
                Total& total = totals[spot * PACK + lane];
                const Total term = convert<Total>(values[lane]) * convert<Total>(factors[lane]);
                total = cover.real ? total + term : total;
            }
        });
    });
    filters.add_bias(totals, bias);
    store_tile(image, cells_at(g, place), totals);
}
