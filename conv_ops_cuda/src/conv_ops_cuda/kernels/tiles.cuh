// A thread owns a tile of results: DEPTH lines of RUN neighbours, each in PACK channels or planes,
// its lanes. The tile shares the arithmetic on positions, and keeps many loads in flight.

constexpr int LINE = RUN * PACK, TILE = DEPTH * LINE;

template <int BYTES>
DEVICE auto word_of() {
    if constexpr (BYTES == 1) return (unsigned char)0;
    else if constexpr (BYTES == 2) return (unsigned short)0;
    else if constexpr (BYTES == 4) return 0u;
    else if constexpr (BYTES == 8) return uint2();
    else return uint4();
}

// COUNT items, held as the words that move them. They lie a multiple of COUNT into their array,
// so if that is ALIGNED, the words may be as wide as their size allows.
template <int COUNT, class T>
struct Packed {
    static constexpr int BYTES = COUNT * sizeof(T);
    using Part = decltype(word_of<least<int>(ALIGNED ? BYTES & -BYTES : alignof(T), 16)>());
    static constexpr int PARTS = BYTES / sizeof(Part);
    Part parts[PARTS];

    DEVICE void pack(const T* values) { memcpy(parts, values, BYTES); }
    DEVICE void unpack(T* values) const { memcpy(values, parts, BYTES); }

    // The compiler merges plain loads, but must be told that a SETTLED address is only read.
    template <bool SETTLED = false>
    DEVICE void read(const T* address) {
        const Part* source = reinterpret_cast<const Part*>(address);
#pragma unroll
        for (int i = 0; i < PARTS; i++) parts[i] = SETTLED ? __ldg(source + i) : source[i];
    }

    DEVICE void write(T* address) const {
#pragma unroll
        for (int i = 0; i < PARTS; i++) reinterpret_cast<Part*>(address)[i] = parts[i];
    }
};

template <int COUNT, class T>
DEVICE void load(T* values, const T* address) {
    Packed<COUNT, T> packed;
    packed.read(address);
    packed.unpack(values);
}

template <int COUNT, class T>
DEVICE void store(T* address, const T* values) {
    Packed<COUNT, T> packed;
    packed.pack(values);
    packed.write(address);
}

// WIDTH neighbours in every lane. Lanes are ADJACENT in memory, or else `apart`.
template <int WIDTH, class T, bool ADJACENT = CHANNELS_LAST>
struct Lanes {
    static constexpr int GROUPS = ADJACENT ? 1 : PACK, COUNT = WIDTH * PACK / GROUPS;
    Packed<COUNT, T> groups[GROUPS];

    DEVICE void pack(const T* values) {
#pragma unroll
        for (int group = 0; group < GROUPS; group++) {
            T items[COUNT];
#pragma unroll
            for (int i = 0; i < COUNT; i++) items[i] = values[i * GROUPS + group];
            groups[group].pack(items);
        }
    }

    DEVICE void unpack(T* values) const {
#pragma unroll
        for (int group = 0; group < GROUPS; group++) {
            T items[COUNT];
            groups[group].unpack(items);
#pragma unroll
            for (int i = 0; i < COUNT; i++) values[i * GROUPS + group] = items[i];
        }
    }
};

// The point in an array from which a tile's reads start, in each lane.
template <class T, bool ADJACENT = CHANNELS_LAST>
struct Origin {
    static constexpr int GROUPS = ADJACENT ? 1 : PACK;
    const T* groups[GROUPS];

    DEVICE Origin(const T* first, Index apart) {
#pragma unroll
        for (int group = 0; group < GROUPS; group++) groups[group] = settled(first + group * apart);
    }

    // Reads from `along` a `row`, or gives `fill` where that is not `real`.
    template <int WIDTH = 1>
    DEVICE void read(T* values, Index row, Index along, bool real = true, T fill = T()) const {
        Lanes<WIDTH, T, ADJACENT> lanes;
#pragma unroll
        for (int i = 0; i < WIDTH * PACK; i++) values[i] = fill;
        lanes.pack(values);
#pragma unroll
        for (int group = 0; group < GROUPS; group++) {
            const T* start = settled(groups[group] + row);
            if (real) lanes.groups[group].template read<true>(start + along);
        }
        lanes.unpack(values);
    }
};

// Where a tile lies in an array, in items. The last tile of an axis may overhang it: `room` counts
// the positions left in a row, and `lines` the rows left.
struct Frame {
    Index offset, step, pitch, apart, room, lines;

    // Calls visit(offset, first) for each access to one line, whose values start at `first`.
    template <class Visit>
    DEVICE void for_each_access(int line, Visit visit) const {
        if (line && line >= lines) return;
#pragma unroll
        for (int run = 0; run < RUN; run += STORE_WIDTH)
            if (run == 0 || run < room) visit(offset + line * pitch + run * step, run * PACK);
    }
};

template <bool CELLS>
DEVICE Frame frame_of(const Geometry& g, const Place& place) {
    auto count = [&](int d) { return (CELLS ? g.axes[d].size : g.axes[d].windows).value; };
    return {CELLS ? image_offset(g, place, flat_cell(g, place.at))
                  : pooled_offset(g, place, flat_window(g, place.at)),
            g.step(),
            count(LAST) * g.step(),
            CELLS ? g.cells : g.windows,
            count(LAST) - place.at[LAST],
            count(DEEP) - place.at[DEEP]};
}

template <bool ADJACENT = CHANNELS_LAST, class T, class From>
DEVICE void store_line(T* array, const Frame& frame, int line, const From* values) {
    frame.for_each_access(line, [&](Index offset, int first) {
        T items[STORE_WIDTH * PACK];
#pragma unroll
        for (int i = 0; i < STORE_WIDTH * PACK; i++) items[i] = convert<T>(values[first + i]);
        Lanes<STORE_WIDTH, T, ADJACENT> lanes;
        lanes.pack(items);
#pragma unroll
        for (int group = 0; group < lanes.GROUPS; group++)
            lanes.groups[group].write(array + (offset + group * frame.apart));
    });
}

template <class T, class From>
DEVICE void store_tile(T* array, const Frame& frame, const From (&tile)[TILE]) {
#pragma unroll
    for (int line = 0; line < DEPTH; line++) store_line(array, frame, line, tile + line * LINE);
}

template <class T>
DEVICE void load_tile(T (&tile)[TILE], const T* array, const Frame& frame) {
    const Origin<T> origin(array, frame.apart);
#pragma unroll
    for (int line = 0; line < DEPTH; line++)
        frame.for_each_access(line, [&](Index offset, int first) {
            origin.template read<STORE_WIDTH>(tile + line * LINE + first, 0, offset);
        });
}

DEVICE Frame cells_at(const Geometry& g, const Place& place) { return frame_of<true>(g, place); }
DEVICE Frame windows_at(const Geometry& g, const Place& place) { return frame_of<false>(g, place); }

// Returns the place of one of a tile's windows. One that overhangs gets the last that exists.
DEVICE Place window_in_tile(const Geometry& g, Place place, int spot) {
    if (RUN > 1)
        place.at[LAST] = least<Index>(place.at[LAST] + spot % RUN, g.axes[LAST].windows.value - 1);
    if (DEPTH > 1)
        place.at[DEEP] = least<Index>(place.at[DEEP] + spot / RUN, g.axes[DEEP].windows.value - 1);
    return place;
}

// Returns the flat index of one of a tile's cells. That of one which overhangs means nothing.
DEVICE Unsigned cell_in_tile(const Geometry& g, const Place& place, int spot) {
    return flat_cell(g, place.at) + Unsigned(g.axes[LAST].size.value) * (spot / RUN) + spot % RUN;
}
