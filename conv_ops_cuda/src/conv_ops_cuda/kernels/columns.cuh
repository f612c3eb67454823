// The strides of the columns, which is all that kernels know of a layout. The taps are one dense
// group of axes, and so are the windows. If ADJACENT_LANES, the channel is the fastest axis.

struct Columns {
    Divisor channels;
    Index batch, channel, lane, tap, window;

    DEVICE Index start(const Place& place) const {
        Index image = place.plane;
        const Index number = CHANNELS_LAST ? place.channel : channels.peel(image);
        return image * batch + number * channel;
    }
};
