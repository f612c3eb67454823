// The windows that read each cell of a tile. Kernels that write an image gather through these in a
// fixed order, so they need no atomics and give the same bits on every run.

// One window that reads a tile. So that loops can unroll, a cover may be not `real`.
struct Cover {
    bool real;
    // Along an axis where the tile has one cell, `tap` falls on it. Along the others it is the
    // distance from the window's start to the tile's.
    Index window[RANK], tap[RANK];
    // An ADAPTIVE window's length.
    Index length[RANK];

    // Calls visit(spot, tap) for each of the tile's positions that the window reads.
    template <class Visit>
    DEVICE void for_each_cell(const Geometry& g, Visit visit) const {
#pragma unroll
        for (int spot = 0; spot < DEPTH * RUN; spot++) {
            bool is_read = true;
            Index flat = 0;
#pragma unroll
            for (int d = 0; d < RANK; d++) {
                const Axis axis = g.axis(d);
                Index own = tap[d];
                if (run_along(d) > 1) own += d == LAST ? spot % RUN : spot / RUN;
                if (run_along(d) > 1 && FIXED) {
                    is_read &= own >= 0 && own < axis.span() && own % axis.dilation.value == 0;
                    own /= axis.dilation.value;
                }
                if (run_along(d) > 1 && ADAPTIVE) is_read &= Unsigned(own) < Unsigned(length[d]);
                flat = flat * axis.kernel + own;
            }
            if (is_read) visit(spot, flat);
        }
    }
};

// Reads the covers' entries from an array in which neighbouring windows lie `step` apart. Reads
// start from one window, which is a constant distance from each cover if windows are FIXED.
template <class T, bool ADJACENT = CHANNELS_LAST>
struct Entries {
    const Geometry& g;
    const Place corner;
    const Index step;
    const Origin<T, ADJACENT> origin;

    static DEVICE Place corner_of(const Geometry& g, Place place) {
#pragma unroll
        for (int d = 0; d < RANK; d++) {
            const Axis axis = g.axis(d);
            place.at[d] = FIXED ? axis.stride.divide(most<Index>(place.at[d] + axis.before, 0)) : 0;
        }
        return place;
    }

    // The first window's lanes start at `array + start`, and lie `apart`.
    DEVICE Entries(const T* array, const Geometry& geometry, const Place& place, Index start,
                   Index step, Index apart)
        : g(geometry),
          corner(corner_of(g, place)),
          step(step),
          origin(array + (start + flat_window(g, corner.at) * step), apart) {}

    // For an array shaped as a pool's result.
    DEVICE Entries(const T* pooled, const Geometry& g, const Place& place)
        : Entries(pooled, g, place, pooled_offset(g, place, 0), g.step(), g.windows) {}

    // Gives zeros for a cover that is not real.
    DEVICE void read(T (&values)[PACK], const Cover& cover, Index further = 0) const {
        Index row[RANK];
#pragma unroll
        for (int d = 0; d < RANK; d++) row[d] = d == LAST ? 0 : cover.window[d] - corner.at[d];
        const Index along = (cover.window[LAST] - corner.at[LAST]) * step;
        origin.read(values, flat_window(g, row) * step, along + further, cover.real);
    }
};

// Calls visit(real, window, tap) for the taps at `position`, by the shorter of two searches.
template <class Visit>
DEVICE void for_each_reader(const Axis& axis, Index position, Visit visit) {
    const Index windows = axis.windows.value;
    // Only a cropped cell lies before the first window, and for_each_cover drops those.
    const Index ahead = most<Index>(position + axis.before, 0);
    const Index latest = axis.stride.divide(ahead);
    const Index overlapping = axis.stride.divide_up(axis.span());
    auto try_window = [&](Index window) {
        const Index distance = ahead - window * axis.stride.value;
        const Index tap = axis.dilation.divide(distance);
        const bool on_tap = tap * axis.dilation.value == distance && tap < axis.kernel;
        visit(on_tap & (Unsigned(window) < Unsigned(windows)), window, tap);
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

// Calls visit(real, window, distance) for a run of cells that starts at a multiple of the stride.
// With the padding's phase compiled in, which taps fall on which cell is known at compile time.
template <int D, class Visit>
DEVICE void for_each_reader_of_run(const Axis& axis, Index position, Visit visit) {
    constexpr int STRIDE = int(STRIDES::at(D)), PHASE = int(PHASES::at(D));
    constexpr int SPAN = int((KERNELS::at(D) - 1) * DILATIONS::at(D)) + 1;
    const Index base = axis.stride.divide(most<Index>(position + axis.before, 0));
#pragma unroll
    for (int ahead = (PHASE + run_along(D) - 1) / STRIDE; ahead * STRIDE + SPAN > PHASE; ahead--) {
        const Index window = base + ahead;
        visit(Unsigned(window) < Unsigned(axis.windows.value), window, PHASE - ahead * STRIDE);
    }
}

// Calls visit(cover) for the windows that read the tile at `place`.
template <int D = 0, class Visit>
DEVICE void for_each_cover(const Geometry& g, const Place& place, Visit visit,
                           Cover outer = {true}) {
    const Axis axis = g.axis(D);
    auto descend = [&](bool real, Index window, Index tap) {
        Cover cover = outer;
        cover.real &= real;
        cover.window[D] = window;
        cover.tap[D] = run_along(D) > 1 ? tap : least(tap, axis.kernel - 1);
        if constexpr (ADAPTIVE && run_along(D) > 1) {
            const Taps taps = data_taps(axis, window);
            cover.tap[D] = place.at[D] - taps.first;
            cover.length[D] = taps.count;
        }
        if (!FIXED && !cover.real) return;
        if constexpr (D == LAST) visit(cover);
        else for_each_cover<D + 1>(g, place, visit, cover);
    };
    if constexpr (run_along(D) > 1 && FIXED) {
        for_each_reader_of_run<D>(axis, place.at[D], descend);
    } else if constexpr (ADAPTIVE) {
        const Index windows = axis.windows.value, size = axis.size.value;
        const Index end = least<Index>(place.at[D] + run_along(D), size);
        const Index stop = axis.size.divide(end * windows + size - 1);
        for (Index window = axis.size.divide(place.at[D] * windows); window < stop; window++)
            descend(true, window, 0);
    } else if constexpr (run_along(D) > 1) {
        // Other plans choose a run only where one window holds the whole axis.
        descend(true, 0, place.at[D]);
    } else {
        const bool cropped = !axis.holds(place.at[D]);
        auto one = [&](bool real, Index window, Index tap) {
            descend(real & !cropped, window, tap);
        };
        if constexpr (PAD_MODE == CONSTANT) for_each_reader(axis, place.at[D], one);
        else if (!cropped) for_each_reader_of_copies(axis, place.at[D], one);
    }
}
