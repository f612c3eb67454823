// Where windows and cells lie. Arrays are (plane, *spatial, channel): channels-first data has a
// plane for each image and channel, and one channel. plans/geometry.py packs these structs.

// A tile's RUN lies along the LAST axis, and its DEPTH along the DEEP one.
constexpr int LAST = RANK - 1, DEEP = RANK > 1 ? LAST - 1 : 0;

// How many neighbours one thread owns along an axis.
DEVICE constexpr int run_along(int d) { return d == LAST ? RUN : d == DEEP ? DEPTH : 1; }

DEVICE unsigned high_product(unsigned a, unsigned b) { return __umulhi(a, b); }
DEVICE u64 high_product(u64 a, u64 b) { return __umul64hi(a, b); }

// Divides numbers that are not negative, by a multiplication and a shift.
struct Divisor {
    Index value;
    Unsigned multiplier;
    Index shift;

    DEVICE Index divide(Index n) const {
        return Index((high_product(Unsigned(n), multiplier) + Unsigned(n)) >> shift);
    }

    // Returns n's last digit in this base, and drops it from n.
    DEVICE Index peel(Index& n) const {
        const Index rest = divide(n), digit = n - rest * value;
        n = rest;
        return digit;
    }
};

// A stride or a dilation, which is a literal if the window is FIXED.
struct Spacing {
    Index value;
    Divisor divisor;

    DEVICE Index divide(Index n) const {
        return FIXED ? Index(Unsigned(n) / Unsigned(value)) : divisor.divide(n);
    }
    DEVICE Index divide_up(Index n) const { return n > 0 ? divide(n + value - 1) : 0; }
};

// As conv_ops.Axis. `tiles` counts the threads along the axis.
struct Axis {
    Index before, after, low, high, kernel;
    Spacing stride, dilation;
    Divisor size, windows, tiles;

    DEVICE Index span() const { return (kernel - 1) * dilation.value + 1; }
    DEVICE Index start(Index window) const { return window * stride.value - before; }
    DEVICE bool holds(Index position) const {
        return Unsigned(position - low) < Unsigned(most<Index>(high - low, 0));
    }
};

struct Geometry {
    Index items, cells, windows, channels;
    Divisor packs;
    Axis axes[RANK];

    DEVICE Axis axis(int d) const {
        Axis axis = axes[d];
        if constexpr (FIXED) {
            axis.kernel = Index(KERNELS::at(d));
            axis.stride.value = Index(STRIDES::at(d));
            axis.dilation.value = Index(DILATIONS::at(d));
        }
        return axis;
    }

    // Items from one cell to the next.
    DEVICE Index step() const { return CHANNELS_LAST ? channels : 1; }
};

// The first result of one thread. `at` counts windows or cells, whichever the kernel writes.
struct Place {
    Index plane, channel, at[RANK];
};

DEVICE Index thread_number() { return Index(blockIdx.x) * BLOCK + Index(threadIdx.x); }

// Neighbouring threads take neighbouring channels if CHANNELS_FASTEST, and else positions.
DEVICE Place place_of(const Geometry& g, Index item) {
    Place place;
    Index channel = CHANNELS_FASTEST ? g.packs.peel(item) * PACK : 0;
#pragma unroll
    for (int d = LAST; d >= 0; d--) place.at[d] = g.axes[d].tiles.peel(item) * run_along(d);
    if constexpr (CHANNELS_LAST && !CHANNELS_FASTEST) channel = g.packs.peel(item) * PACK;
    place.channel = CHANNELS_LAST ? channel : 0;
    place.plane = CHANNELS_LAST      ? item
                  : CHANNELS_FASTEST ? item * g.channels + channel
                                     : item * PACK;
    return place;
}

DEVICE Index flat_cell(const Geometry& g, const Index (&at)[RANK]) {
    Index cell = 0;
#pragma unroll
    for (int d = 0; d < RANK; d++) cell = cell * g.axes[d].size.value + at[d];
    return cell;
}

DEVICE Index flat_window(const Geometry& g, const Index (&at)[RANK]) {
    Index window = 0;
#pragma unroll
    for (int d = 0; d < RANK; d++) window = window * g.axes[d].windows.value + at[d];
    return window;
}

DEVICE Index image_offset(const Geometry& g, const Place& place, Index cell) {
    return (place.plane * g.cells + cell) * g.step() + place.channel;
}

DEVICE Index pooled_offset(const Geometry& g, const Place& place, Index window) {
    return (place.plane * g.windows + window) * g.step() + place.channel;
}

// Positions `first`, `first + dilation` and so on, `count` in all.
struct Taps {
    Index first, count;
};

DEVICE Taps taps_between(const Axis& axis, Index window, Index low, Index high) {
    if constexpr (ADAPTIVE) {
        const Index size = axis.size.value, first = axis.windows.divide(window * size);
        return {first, axis.windows.divide((window + 1) * size + axis.windows.value - 1) - first};
    } else {
        const Index start = axis.start(window);
        const Index stop = least(axis.dilation.divide_up(high - start), axis.kernel);
        const Index skipped = least(axis.dilation.divide_up(low - start), stop);
        return {start + skipped * axis.dilation.value, stop - skipped};
    }
}

DEVICE Taps data_taps(const Axis& axis, Index window) {
    return taps_between(axis, window, axis.low, axis.high);
}

// Counts a window's taps on data, and if PADDED those on declared padding too. Each axis counts
// at least FEWEST.
template <class Count, bool PADDED = false, int FEWEST = 0>
DEVICE Count count_taps(const Geometry& g, const Index (&window)[RANK]) {
    Count count = 1;
#pragma unroll
    for (int d = 0; d < RANK; d++) {
        const Axis axis = g.axis(d);
        const Index low = PADDED ? -axis.before : axis.low;
        const Index high = PADDED ? axis.size.value + axis.after : axis.high;
        Index taps;
        if (FIXED && DILATIONS::at(d) == 1) {
            const Index start = axis.start(window[d]);
            taps = least(start + axis.kernel, high) - most(start, low);
        } else {
            taps = taps_between(axis, window[d], low, high).count;
        }
        count *= Count(most<Index>(taps, FEWEST));
    }
    return count;
}

DEVICE Index modulo(Index n, Index period) {
    const Index rest = n % period;
    return rest < 0 ? rest + period : rest;
}

// The length after which padding repeats, in every mode but CONSTANT and EDGE.
DEVICE Index pad_period(const Axis& axis) {
    const Index length = axis.high - axis.low;
    if (PAD_MODE == WRAP) return length;
    return PAD_MODE == SYMMETRIC ? 2 * length : most<Index>(2 * length - 2, 1);
}

// Reflection maps an offset from `low` to its mirror image, and back.
DEVICE Index mirrored(const Axis& axis, Index offset) {
    return pad_period(axis) - (PAD_MODE == SYMMETRIC) - offset;
}

// Returns the cell whose value is at `position`, or -1 for the pad value.
DEVICE Index source_of(const Axis& axis, Index position) {
    if (axis.holds(position)) return position;
    if (PAD_MODE == CONSTANT) return -1;
    if (PAD_MODE == EDGE) return position < axis.low ? axis.low : axis.high - 1;
    const Index offset = modulo(position - axis.low, pad_period(axis));
    return axis.low + (offset < axis.high - axis.low ? offset : mirrored(axis, offset));
}
