// im2col for any layout and kernel. A thread writes RUN items in a row, whatever they stand for.
// The images or the channels are cut into COPIES equal parts, and it writes those items in each.

// The axes of one part are digits of a flat offset. MEANINGS gives each digit's place in this list.
constexpr int BATCH = 0, CHANNEL = 1, TAP = 2, WINDOW = 2 + RANK, DIGITS = 2 + 2 * RANK;

// The parts lie `stretch` items apart in the columns, and `apart` in the image.
struct Shape {
    Index size, apart;
    Divisor stretch, digits[DIGITS];
};

// Returns where the image has the item at `offset`, moved `along` the fastest axis, or -1.
DEVICE Index source_of_item(const Geometry& g, const Shape& shape, Index offset, int along) {
    Index at[DIGITS];
#pragma unroll
    for (int i = DIGITS - 1; i > 0; i--) at[MEANINGS::at(i)] = shape.digits[i].peel(offset);
    at[MEANINGS::at(0)] = offset;
    at[MEANINGS::at(DIGITS - 1)] += along;
    Place place;
    place.plane = CHANNELS_LAST ? at[BATCH] : at[BATCH] * g.channels + at[CHANNEL];
    place.channel = CHANNELS_LAST ? at[CHANNEL] : 0;
    bool on_data = true;
#pragma unroll
    for (int d = 0; d < RANK; d++) {
        const Axis axis = g.axis(d);
        place.at[d] =
            source_of(axis, axis.start(at[WINDOW + d]) + at[TAP + d] * axis.dilation.value);
        on_data &= place.at[d] >= 0;
    }
    return on_data ? image_offset(g, place, flat_cell(g, place.at)) : -1;
}

KERNEL im2col_any(const In* __restrict__ image, In* __restrict__ columns, Geometry g, Shape shape,
                  In fill) {
    if (thread_number() >= g.items) return;
    const Index first = thread_number() * RUN;
    In tile[COPIES][RUN];
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        const Index source = ONE_LINE
                                 ? source_of_item(g, shape, first, i)
                                 : source_of_item(g, shape, least(first + i, shape.size - 1), 0);
#pragma unroll
        for (int copy = 0; copy < COPIES; copy++) {
            Packed<1, In> item;
            item.pack(&fill);
            const In* part = settled(image + copy * shape.apart);
            if (source >= 0) item.template read<true>(part + source);
            item.unpack(&tile[copy][i]);
        }
    }
    // RUN divides the stretch if there are COPIES.
    if (COPIES > 1 || first + RUN <= shape.size) {
        const Index start =
            first + shape.stretch.divide(first) * shape.stretch.value * (COPIES - 1);
#pragma unroll
        for (int copy = 0; copy < COPIES; copy++)
            store<RUN>(columns + (start + copy * shape.stretch.value), tile[copy]);
    } else {
#pragma unroll
        for (int i = 0; i < RUN; i++)
            if (first + i < shape.size) columns[first + i] = tile[0][i];
    }
}
