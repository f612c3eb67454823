// The gradient of lp pools, given each window's norm, or for an INFINITE p its largest cell.

#include <covers.cuh>
#include <options.cuh>

KERNEL lp_backward(const In* __restrict__ grad, const In* __restrict__ x,
                   const double* __restrict__ norms, const i64* __restrict__ indices,
                   Out* __restrict__ image, Geometry g, Options options) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    const Index first_cell = flat_cell(g, place.at);
    In cells[TILE] = {};
    load_cells(cells, x, g, place);
    double totals[TILE] = {};
    for_each_cover(g, place, [&](int run, const Cover& cover) {
        const Index offset = pooled_offset(g, place, flat_window(g, cover.window));
#pragma unroll
        for (int lane = 0; lane < PACK; lane++) {
            const double value = convert<double>(cells[run * PACK + lane]);
            if (!cover.real || value == 0 || (OMIT_NAN && value != value)) continue;
            if (INFINITE && indices[offset + lane] != first_cell + run) continue;
            double slope = value > 0 ? 1 : value < 0 ? -1 : value;
            if constexpr (!INFINITE && POWER != 1) {
                const double ratio = fabs(value) / norms[offset + lane];
                slope *= POWER == 2 ? ratio : pow(ratio, options.p - 1);
            }
            totals[run * PACK + lane] += convert<double>(grad[offset + lane]) * slope;
        }
    });
    store_cells(image, g, place, totals);
}
