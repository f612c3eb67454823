// col2im. A thread merges what the columns hold for its cells.

#include <columns.cuh>
#include <covers.cuh>

enum Reduce { SUM, MEAN, MAX };

KERNEL col2im(const In* __restrict__ columns, const Weight* __restrict__ weights,
              Out* __restrict__ image, Geometry g, Columns layout) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    const Entries<In, ADJACENT_LANES> entries(columns, g, place, layout.start(place),
                                              ADJACENT_WINDOWS ? 1 : layout.window, layout.lane);
    Total merged[TILE] = {}, coverage[DEPTH * RUN] = {};
    for_each_cover(g, place, [&](const Cover& cover) {
        cover.for_each_cell(g, [&](int spot, Index tap) {
            In items[PACK];
            entries.read(items, cover, tap * layout.tap);
            const Total weight = !cover.real ? 0 : WEIGHTED ? Total(weights[tap]) : 1;
#pragma unroll
            for (int lane = 0; lane < PACK; lane++) {
                const Total value = convert<Total>(items[lane]);
                Total& cell = merged[spot * PACK + lane];
                if constexpr (REDUCE != MAX) cell += WEIGHTED ? value * weight : value;
                else if (cover.real & ((coverage[spot] == 0) | (value > cell) | (value != value)))
                    cell = value;
            }
            coverage[spot] = REDUCE == MAX ? most(coverage[spot], weight) : coverage[spot] + weight;
        });
    });
    if constexpr (REDUCE == MEAN) {
#pragma unroll
        for (int i = 0; i < TILE; i++)
            merged[i] = coverage[i / PACK] == 0 ? 0 : merged[i] / coverage[i / PACK];
    }
    store_tile(image, cells_at(g, place), merged);
}
