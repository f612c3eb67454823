// A thread owns a tile of results: RUN neighbours along the last axis, by PACK channels. One
// access to memory spans the PACK channels, or in channels-first data a WIDTH of neighbours.

constexpr int TILE = RUN * PACK;

template <int BYTES>
struct alignas(BYTES) Word {
    unsigned parts[BYTES / 4];
};
template <>
struct Word<2> {
    unsigned short part;
};
template <>
struct Word<1> {
    unsigned char part;
};

// COUNT items, held as the words that move them. They lie a multiple of COUNT into their array,
// so if that is ALIGNED, the words may be as wide as their size allows.
template <int COUNT, class T>
struct Packed {
    static constexpr int BYTES = COUNT * sizeof(T);
    using Part = Word<least<int>(ALIGNED ? BYTES & -BYTES : alignof(T), 16)>;
    static constexpr int PARTS = BYTES / sizeof(Part);
    Part parts[PARTS];

    DEVICE void pack(const T* values) { memcpy(parts, values, BYTES); }
    DEVICE void unpack(T* values) const { memcpy(values, parts, BYTES); }

    DEVICE void read(const T* address) {
#pragma unroll
        for (int i = 0; i < PARTS; i++) parts[i] = reinterpret_cast<const Part*>(address)[i];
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

// `room` counts the positions left in the row, which the row's last tile may overhang.
template <class T>
DEVICE void store_tile(T* address, Index step, Index room, const T (&tile)[TILE]) {
#pragma unroll
    for (int run = 0; run < RUN; run += STORE_WIDTH)
        if (run == 0 || run < room)
            store<STORE_WIDTH * PACK>(address + run * step, tile + run * PACK);
}

// Reads the tile at `place` from an array shaped as the image that the kernel writes.
template <class T>
DEVICE void load_cells(T (&tile)[TILE], const T* image, const Geometry& g, const Place& place) {
    const T* address = image + image_offset(g, place, flat_cell(g, place.at));
#pragma unroll
    for (int run = 0; run < RUN; run += STORE_WIDTH)
        if (run == 0 || run < g.axes[LAST].size.value - place.at[LAST])
            load<STORE_WIDTH * PACK>(tile + run * PACK, address + run * g.step());
}

template <class T, class From>
DEVICE void convert_tile(T (&tile)[TILE], const From (&values)[TILE]) {
#pragma unroll
    for (int i = 0; i < TILE; i++) tile[i] = convert<T>(values[i]);
}

template <class T, class From>
DEVICE void store_cells(T* image, const Geometry& g, const Place& place,
                        const From (&values)[TILE]) {
    T tile[TILE];
    convert_tile(tile, values);
    T* address = image + image_offset(g, place, flat_cell(g, place.at));
    store_tile(address, g.step(), g.axes[LAST].size.value - place.at[LAST], tile);
}

template <class T, class From>
DEVICE void store_windows(T* pooled, const Geometry& g, const Place& place,
                          const From (&values)[TILE]) {
    T tile[TILE];
    convert_tile(tile, values);
    T* address = pooled + pooled_offset(g, place, flat_window(g, place.at));
    store_tile(address, g.step(), g.axes[LAST].windows.value - place.at[LAST], tile);
}
