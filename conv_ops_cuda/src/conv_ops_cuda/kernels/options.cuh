// The numbers that a pool's keywords set, and the divisor of an average.

struct Options {
    double p, divisor;
    i64 exact_divisor;
};

enum Rule { GIVEN, VALID, PADDED };

template <class Number, int RULE, int FEWEST = 0>
DEVICE Number divisor_of(const Geometry& g, const Index (&window)[RANK], const Options& options) {
    if constexpr (RULE != GIVEN) return count_taps<Number, RULE == PADDED, FEWEST>(g, window);
    else return is_float<Number> ? Number(options.divisor) : Number(options.exact_divisor);
}
