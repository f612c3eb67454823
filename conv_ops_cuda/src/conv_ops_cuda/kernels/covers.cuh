// The windows that read each cell of a tile. Kernels that write an image gather through these in a
// fixed order, so they need no atomics and give the same bits on every run.

// One window, and its tap that falls on the cell. So that loops can unroll, a cover may be not
// `real`; it then still names a window and a tap that exist.
struct Cover {
    bool real;
    Index window[RANK], tap[RANK];
};

// Calls visit(real, window, tap) for the taps at `position`, by the shorter of two searches.
template <class Visit>
DEVICE void for_each_reader(const Axis& axis, Index position, Visit visit) {
    const Index windows = axis.windows.value;
    if constexpr (ADAPTIVE) {
        const Index stop = axis.size.divide((position + 1) * windows + axis.size.value - 1);
        for (Index window = axis.size.divide(position * windows); window < stop; window++)
            visit(true, window, Index(0));
    } else {
        // Only a cropped cell lies before the first window, and for_each_cover drops those.
        const Index ahead = most<Index>(position + axis.before, 0);
        const Index latest = axis.stride.divide(ahead);
        const Index overlapping = axis.stride.divide_up(axis.span());
        auto try_window = [&](Index window) {
            const Index distance = ahead - window * axis.stride.value;
            const Index tap = axis.dilation.divide(distance);
            const bool on_tap = tap * axis.dilation.value == distance && tap < axis.kernel;
            visit(on_tap && window >= 0 && window < windows, window, tap);
        };
        if (axis.kernel < (FIXED ? overlapping : least(overlapping, windows))) {
#pragma unroll(FIXED ? 64 : 1)
            for (Index tap = 0; tap < axis.kernel; tap++) {
                const Index distance = ahead - tap * axis.dilation.value;
                const Index window = axis.stride.divide(most<Index>(distance, 0));
                visit(window * axis.stride.value == distance && window < windows, window, tap);
            }
        } else if constexpr (FIXED) {
#pragma unroll
            for (Index back = 0; back < overlapping; back++) try_window(latest - back);
        } else {
            const Index earliest = axis.stride.divide_up(ahead - axis.span() + 1);
#pragma unroll 1
            for (Index window = least(latest, windows - 1); window >= earliest; window--)
                try_window(window);
        }
    }
}

// As for_each_reader, for the cell and for every copy of it that PAD_MODE puts in the padding.
template <class Visit>
DEVICE void for_each_reader_of_copies(const Axis& axis, Index cell, Visit visit) {
    const Index windows = axis.windows.value, length = axis.high - axis.low;
    const Index first = PAD_MODE == EDGE && cell != axis.low ? cell : -axis.before;
    const Index last = PAD_MODE == EDGE && cell != axis.high - 1
                           ? cell
                           : axis.start(windows - 1) + axis.span() - 1;
    const Index copies = PAD_MODE == EDGE ? last - first : (last - first) / length;
    if (copies > 0 && axis.windows.divide(copies) > axis.kernel) {
        // The padding is vast, and holds fewer taps than copies.
        for (Index window = 0; window < windows; window++)
            for (Index tap = 0; tap < axis.kernel; tap++)
                visit(source_of(axis, axis.start(window) + tap * axis.dilation.value) == cell,
                      window, tap);
    } else if (PAD_MODE == EDGE) {
        for (Index position = first; position <= last; position++)
            for_each_reader(axis, position, visit);
    } else {
        const Index period = pad_period(axis), offset = cell - axis.low;
        const Index mirror = mirrored(axis, offset);
        const int series = PAD_MODE != WRAP && mirror >= length && mirror < period ? 2 : 1;
#pragma unroll 1
        for (int i = 0; i < series; i++) {
            const Index start = first + modulo(axis.low + (i ? mirror : offset) - first, period);
            for (Index position = start; position <= last; position += period)
                for_each_reader(axis, position, visit);
        }
    }
}

// Calls visit(run, real, window, tap) for a run of cells that starts at a multiple of the stride.
// With the padding's PHASE compiled in, which taps fall on which cell is known at compile time.
template <class Visit>
DEVICE void for_each_reader_of_run(const Axis& axis, Index position, Visit visit) {
    constexpr int STRIDE = int(STRIDES::at(LAST)), DILATION = int(DILATIONS::at(LAST));
    constexpr int SPAN = (int(KERNELS::at(LAST)) - 1) * DILATION + 1;
    const Index base = axis.stride.divide(position + axis.before);
#pragma unroll
    for (int ahead = (PHASE + RUN - 1) / STRIDE; ahead * STRIDE + SPAN > PHASE; ahead--) {
        const Index window = base + ahead;
#pragma unroll
        for (int run = 0; run < RUN; run++) {
            const int distance = PHASE + run - ahead * STRIDE;
            if (distance >= 0 && distance < SPAN && distance % DILATION == 0)
                visit(run, window >= 0 && window < axis.windows.value, window, distance / DILATION);
        }
    }
}

// Calls visit(run, cover) for the covers of each of the RUN cells at `place`.
template <int D = 0, class Visit>
DEVICE void for_each_cover(const Geometry& g, const Place& place, Visit visit,
                           Cover outer = {true}) {
    const Axis axis = g.axis(D);
    auto descend = [&](int run, bool real, Index window, Index tap) {
        Cover cover = outer;
        cover.real &= real;
        cover.window[D] = real ? window : 0;
        cover.tap[D] = least(tap, axis.kernel - 1);
        if (!FIXED && !cover.real) return;
        if constexpr (D == LAST) visit(run, cover);
        else for_each_cover<D + 1>(g, place, visit, cover);
    };
    if constexpr (D == LAST && RUN > 1 && FIXED) {
        for_each_reader_of_run(axis, place.at[D], descend);
    } else if constexpr (D == LAST && RUN > 1) {
        // Without FIXED windows, plans choose a run only where one window holds the whole axis.
#pragma unroll
        for (int run = 0; run < RUN; run++) descend(run, true, 0, place.at[D] + run);
    } else {
        const bool cropped = !axis.holds(place.at[D]);
        auto one = [&](bool real, Index window, Index tap) {
            descend(0, real && !cropped, window, tap);
        };
        if constexpr (PAD_MODE == CONSTANT) for_each_reader(axis, place.at[D], one);
        else if (!cropped) for_each_reader_of_copies(axis, place.at[D], one);
    }
}
