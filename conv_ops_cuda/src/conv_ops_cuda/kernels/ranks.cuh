// Medians and modes. A window's values are put in slots and sorted; a slot with no value to count
// holds HIGHEST, so the values that count come first.

// The most taps that a window can have on data, along each axis and in all.
struct Slots {
    Divisor along[RANK], all;
};

// How many of a window's cells are masked, and how many of the others are NaN.
struct Skipped {
    Unsigned masked, nans;
};

DEVICE Value slot_value(const In* image, const bool* mask, const Geometry& g, const Place& place,
                        const Slots& slots, Index slot, Skipped& skipped) {
    Index at[RANK];
    bool on_data = true;
#pragma unroll
    for (int d = LAST; d >= 0; d--) {
        const Axis axis = g.axis(d);
        const Index tap = FIXED ? slot % axis.kernel : slots.along[d].peel(slot);
        if constexpr (FIXED) slot /= axis.kernel;
        const Taps taps =
            FIXED ? Taps{axis.start(place.at[d]), axis.kernel} : data_taps(axis, place.at[d]);
        const Index position = taps.first + tap * axis.dilation.value;
        on_data &= tap < taps.count && axis.holds(position);
        // The core refuses a window with no data, so cell 0 exists. Reading it spares a branch.
        at[d] = axis.holds(position) ? position : 0;
    }
    const Index offset = image_offset(g, place, flat_cell(g, at));
    const Value value = convert<Value>(image[offset]);
    const bool masked = MASKED && mask[offset], counts = on_data && !masked;
    skipped.masked += on_data && masked;
    skipped.nans += counts && value != value;
    return counts && value == value ? value : Value(HIGHEST);
}

// Integers round half to even.
template <class T>
DEVICE auto midpoint(T low, T high) {
    if constexpr (is_float<T>) {
        const double sum = double(low) + double(high);
        return fabs(sum) == infinity() ? double(low) / 2 + double(high) / 2 : sum / 2;
    } else {
        const T below = (low >> 1) + (high >> 1) + (low & high & 1);
        return T(below + ((low ^ high) & below & 1));
    }
}

// SIZE is the length of `sorted` if that is in registers, which cannot be indexed at run time.
template <int SIZE>
DEVICE Value ranked(const Value* sorted, Index rank) {
    Value value = sorted[SIZE ? 0 : rank];
#pragma unroll
    for (int i = 1; i <= SIZE / 2; i++) value = i == rank ? sorted[i] : value;
    return value;
}

template <int SIZE>
DEVICE Value commonest(const Value* sorted, Index count) {
    Value best = sorted[0];
    Index length = 1, longest = 1;
#pragma unroll(SIZE ? SIZE : 8)
    for (Index i = 1; i < (SIZE ? SIZE : count); i++) {
        length = sorted[i] == sorted[i - 1] ? length + 1 : 1;
        const bool leads = i < count && length > longest;
        best = leads ? sorted[i] : best;
        longest = leads ? length : longest;
    }
    return best;
}

template <int SIZE>
DEVICE Out rank_result(const Value* sorted, const Geometry& g, const Place& place,
                       Skipped skipped) {
    const Index count = count_taps<Index>(g, place.at) - Index(skipped.masked + skipped.nans);
    if (is_float<Value> && skipped.nans && (!OMIT_NAN || count == 0))
        return convert<Out>(not_a_number());
    if (!MEDIAN) return convert<Out>(commonest<SIZE>(sorted, count));
    const Value high = ranked<SIZE>(sorted, count / 2);
    if (count % 2 || count == 0) return convert<Out>(high);
    return convert<Out>(midpoint(ranked<SIZE>(sorted, count / 2 - 1), high));
}
