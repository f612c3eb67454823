// The weights and bias of a depthwise convolution, for the PACK channels of one thread.

struct Filters {
    const In* weights;
    Index channel, step;

    DEVICE Filters(const In* all, const Geometry& g, const Place& place, const Divisor& channels) {
        Index plane = place.plane;
        channel = CHANNELS_LAST ? place.channel : channels.peel(plane);
        weights = all + (CHANNELS_LAST ? channel : channel * TAPS);
        step = g.step();
    }

    DEVICE void read(In (&values)[PACK], Index tap) const {
        if constexpr (CHANNELS_LAST) return load<PACK>(values, weights + tap * step);
#pragma unroll
        for (int lane = 0; lane < PACK; lane++) values[lane] = weights[lane * TAPS + tap];
    }

    DEVICE void add_bias(Total (&totals)[TILE], const In* bias) const {
#pragma unroll
        for (int i = 0; i < TILE; i++)
            if constexpr (BIASED) totals[i] += convert<Total>(bias[channel + i % PACK]);
    }
};
