// The strides of the columns, which is all that kernels know of a layout.

struct Columns {
    Divisor channels;
    Index batch, channel, tap[RANK], window[RANK];

    DEVICE Index start(const Place& place) const {
        Index image = place.plane;
        const Index number = CHANNELS_LAST ? place.channel : channels.peel(image);
        return image * batch + number * channel;
    }
};
