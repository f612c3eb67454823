// Fills the slots of the windows from `first` on, for CuPy to sort. A thread fills one slot.

#include <ranks.cuh>

KERNEL rank_gather(const In* __restrict__ image, const bool* __restrict__ mask,
                   Value* __restrict__ values, Skipped* __restrict__ tallies, Geometry g,
                   Slots slots, Index first) {
    const Index item = thread_number();
    if (item >= g.items) return;
    Index window = item;
    const Index slot = slots.all.peel(window);
    Skipped skipped = {};
    values[item] = slot_value(image, mask, g, place_of(g, first + window), slots, slot, skipped);
    if (skipped.masked) atomicAdd(&tallies[window].masked, skipped.masked);
    if (skipped.nans) atomicAdd(&tallies[window].nans, skipped.nans);
}
