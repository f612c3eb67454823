// col2im. A thread merges what the columns hold for its cells.

#include <columns.cuh>
#include <covers.cuh>

enum Reduce { SUM, MEAN, MAX };

KERNEL col2im(const In* __restrict__ columns, const Weight* __restrict__ weights,
              Out* __restrict__ image, Geometry g, Columns layout) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    const Index start = layout.start(place);
    Total merged[TILE] = {}, coverage[RUN] = {};
    for_each_cover(g, place, [&](int run, const Cover& cover) {
        Index offset = start, tap = 0;
#pragma unroll
        for (int d = 0; d < RANK; d++) {
            offset += cover.window[d] * layout.window[d] + cover.tap[d] * layout.tap[d];
            if constexpr (WEIGHTED) tap = tap * g.axis(d).kernel + cover.tap[d];
        }
        In items[PACK] = {};
        if (cover.real) load<PACK>(items, columns + offset);
        const Total weight = !cover.real ? 0 : WEIGHTED ? Total(weights[tap]) : 1;
#pragma unroll
        for (int lane = 0; lane < PACK; lane++) {
            const Total value = convert<Total>(items[lane]);
            Total& cell = merged[run * PACK + lane];
            if constexpr (REDUCE != MAX) cell += WEIGHTED ? value * weight : value;
            else if (cover.real && (coverage[run] == 0 || value > cell || value != value))
                cell = value;
        }
        coverage[run] = REDUCE == MAX ? most(coverage[run], weight) : coverage[run] + weight;
    });
    if constexpr (REDUCE == MEAN) {
#pragma unroll
        for (int i = 0; i < TILE; i++)
            merged[i] = coverage[i / PACK] == 0 ? 0 : merged[i] / coverage[i / PACK];
    }
    store_cells(image, g, place, merged);
}
