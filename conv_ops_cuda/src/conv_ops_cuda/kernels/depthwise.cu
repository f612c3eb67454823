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
    const Strips strips(image, g, place);
    Total totals[TILE] = {};
#pragma unroll(UNROLLED_ROWS)
    for (int row = 0; row < ROWS; row++) {
        const Strip strip = strips.read(row, In());
#pragma unroll
        for (int line = 0; line < DEPTH; line++) {
            const int first = first_tap(row, line);
            if (first < 0) continue;
#pragma unroll
            for (int tap = 0; tap < ROW_TAPS; tap++) {
                In factors[PACK];
                filters.read(factors, first + tap);
#pragma unroll
                for (int i = 0; i < LINE; i++)
                    totals[line * LINE + i] += convert<Total>(strip.values[item_of(i, tap)]) *
                                               convert<Total>(factors[i % PACK]);
            }
        }
    }
    filters.add_bias(totals, bias);
    store_tile(convolved, windows_at(g, place), totals);
}
