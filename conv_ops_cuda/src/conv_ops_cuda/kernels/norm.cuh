// The Reducer of lp pools. If SCALED, it holds the sum of (|x| / scale)^p, where `scale` is the
// largest |x| so far, so that nothing overflows or vanishes unless the norm does.

DEVICE double power(double x, double p) { return POWER == 1 ? x : POWER == 2 ? x * x : pow(x, p); }

struct Reducer {
    double scale = 0, total = 0;

    static DEVICE In neutral() { return In(); }

    DEVICE void add(Value value, Index, const Options& options) {
        const double size = fabs(double(value));
        if (!OMIT_NAN || size == size) merge({size, SCALED ? 1 : power(size, options.p)}, options);
    }

    DEVICE void merge(const Reducer& other, const Options& options) {
        if constexpr (!SCALED) {
            total += other.total;
        } else if (other.scale != 0) {
            const bool grows = other.scale > scale || other.scale != other.scale;
            const double factor =
                power(grows ? scale / other.scale : other.scale / scale, options.p);
            if constexpr (!INFINITE)
                total = grows ? total * factor + other.total : total + other.total * factor;
            if (grows) scale = other.scale;
        }
    }

    DEVICE double result(const Geometry&, const Index (&)[RANK], const Options& options) const {
        if (SCALED && (INFINITE || scale == 0 || scale == infinity())) return scale;
        const double root = POWER == 1   ? total
                            : POWER == 2 ? sqrt(total)
                                         : pow(total, 1 / options.p);
        return SCALED ? root * scale : root;
    }

    DEVICE Index index() const { return -1; }
};
