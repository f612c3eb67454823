// im2col for any layout and kernel. A thread writes RUN items in a row, whatever they stand for.

// The columns' axes are digits of a flat offset. MEANINGS gives each digit's place in this list.
constexpr int BATCH = 0, CHANNEL = 1, TAP = 2, WINDOW = 2 + RANK, DIGITS = 2 + 2 * RANK;

struct Shape {
    Index size;
    Divisor digits[DIGITS];
};

// Returns the item at `offset`, moved `along` the fastest axis.
DEVICE In column_item(const In* image, const Geometry& g, const Shape& shape, Index offset,
                      int along, In fill) {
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
    if (on_data) load<1>(&fill, image + image_offset(g, place, flat_cell(g, place.at)));
    return fill;
}

KERNEL im2col_any(const In* __restrict__ image, In* __restrict__ columns, Geometry g, Shape shape,
                  In fill) {
    if (thread_number() >= g.items) return;
    const Index first = thread_number() * RUN;
    In tile[RUN];
#pragma unroll
    for (int i = 0; i < RUN; i++)
        tile[i] = ONE_LINE
                      ? column_item(image, g, shape, first, i, fill)
                      : column_item(image, g, shape, least(first + i, shape.size - 1), 0, fill);
    if (first + RUN <= shape.size) return store<RUN>(columns + first, tile);
#pragma unroll
    for (int i = 0; i < RUN; i++)
        if (first + i < shape.size) columns[first + i] = tile[i];
}
