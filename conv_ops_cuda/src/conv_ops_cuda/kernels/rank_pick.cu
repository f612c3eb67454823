// Reads medians or modes from the slots that rank_gather.cu filled and CuPy sorted.

#include <ranks.cuh>

KERNEL rank_pick(const Value* __restrict__ values, const Skipped* __restrict__ tallies,
                 Out* __restrict__ pooled, Geometry g, Slots slots, Index first) {
    const Index window = thread_number();
    if (window >= g.items) return;
    const Value* sorted = values + window * slots.all.value;
    pooled[first + window] =
        rank_result<0>(sorted, g, place_of(g, first + window), tallies[window]);
}
