// A convolution with one filter for each channel, which is too thin for a matrix product.

#include <filters.cuh>
#include <strips.cuh>

KERNEL depthwise(const In* __restrict__ image, const In* __restrict__ weights,
                 const In* __restrict__ bias, Out* __restrict__ convolved, Geometry g,
                 Divisor channels) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    const Filters filters(weights, g, place, channels);
    Total totals[TILE] = {};
#pragma unroll(UNROLLED_ROWS)
    for (int row = 0; row < ROWS; row++) {
        const Strip strip(image, g, place, row, In());
#pragma unroll
        for (int tap = 0; tap < ROW_TAPS; tap++) {
            In factors[PACK];
            filters.read(factors, row * ROW_TAPS + tap);
#pragma unroll
            for (int i = 0; i < TILE; i++)
                totals[i] += convert<Total>(strip.values[item_of(i, tap)]) *
                             convert<Total>(factors[i % PACK]);
        }
    }
    filters.add_bias(totals, bias);
    store_windows(convolved, g, place, totals);
}
