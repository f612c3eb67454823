// The gradient of lp pools, given each window's norm, or for an INFINITE p its largest cell.

#include <covers.cuh>
#include <options.cuh>

KERNEL lp_backward(const In* __restrict__ grad, const In* __restrict__ x,
                   const double* __restrict__ norms, const i64* __restrict__ indices,
                   Out* __restrict__ image, Geometry g, Options options) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    In cells[TILE] = {};
    load_tile(cells, x, cells_at(g, place));
    double totals[TILE] = {};
    const Entries<In> all_grads(grad, g, place);
    const Entries<double> all_norms(norms, g, place);
    const Entries<i64> choices(indices, g, place);
    for_each_cover(g, place, [&](const Cover& cover) {
        constexpr bool NEEDS_NORM = !INFINITE && POWER != 1;
        In grads[PACK];
        double sizes[PACK];
        i64 largest[PACK];
        all_grads.read(grads, cover);
        if constexpr (NEEDS_NORM) all_norms.read(sizes, cover);
        if constexpr (INFINITE) choices.read(largest, cover);
        cover.for_each_cell(g, [&](int spot, Index) {
#pragma unroll
            for (int lane = 0; lane < PACK; lane++) {
                const double value = convert<double>(cells[spot * PACK + lane]);
                if (!cover.real || value == 0 || (OMIT_NAN && value != value)) continue;
                if (INFINITE && Unsigned(largest[lane]) != cell_in_tile(g, place, spot)) continue;
                double slope = value > 0 ? 1 : value < 0 ? -1 : value;
                if constexpr (NEEDS_NORM) {
                    // The norm of narrower numbers has a reciprocal, which its cells can share.
                    const double ratio = sizeof(In) < 8 && POWER == 2
                                             ? fabs(value) * (1 / sizes[lane])
                                             : fabs(value) / sizes[lane];
                    slope *= POWER == 2 ? ratio : pow(ratio, options.p - 1);
                }
                totals[spot * PACK + lane] += convert<double>(grads[lane]) * slope;
            }
        });
    });
    store_tile(image, cells_at(g, place), totals);
}
