// Medians and modes of FIXED windows. A thread sorts its window in registers.

#include <ranks.cuh>

DEVICE void order(float& low, float& high) {
    const float a = low, b = high;
    low = fminf(a, b);
    high = fmaxf(a, b);
}

template <class T>
DEVICE void order(T& low, T& high) {
    const T a = low, b = high;
    low = least(a, b);
    high = b < a ? a : b;
}

// Batcher's merge exchange, whose comparisons do not depend on the data.
template <int BIT, int APART = BIT, int LIMIT = TOP_BIT, int WANTED = 0>
DEVICE void sort(Value (&values)[SLOTS]) {
#pragma unroll
    for (int i = 0; i + APART < SLOTS; i++)
        if ((i & BIT) == WANTED) order(values[i], values[i + APART]);
    if constexpr (LIMIT != BIT) sort<BIT, LIMIT - BIT, LIMIT / 2, BIT>(values);
    else if constexpr (BIT > 1) sort<BIT / 2>(values);
}

KERNEL rank(const In* __restrict__ image, const bool* __restrict__ mask, Out* __restrict__ pooled,
            Geometry g, Slots slots) {
    const Index item = thread_number();
    if (item >= g.items) return;
    const Place place = place_of(g, item);
    Value values[SLOTS];
    Skipped skipped = {};
#pragma unroll
    for (int slot = 0; slot < SLOTS; slot++)
        values[slot] = slot_value(image, mask, g, place, slots, slot, skipped);
    sort<TOP_BIT>(values);
    pooled[item] = rank_result<SLOTS>(values, g, place, skipped);
}
