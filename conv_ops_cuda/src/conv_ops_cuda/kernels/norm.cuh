// The Reducer of lp pools. If SCALED, it holds the sum of (|x| / scale)^p, where `scale` is the
// largest |x| so far, so that nothing overflows or vanishes unless the norm does.

DEVICE double power(double x, double p) { return POWER == 1 ? x : POWER == 2 ? x * x : pow(x, p); }

struct Reducer {
    double scale = 0, total = 0;

    static DEVICE In neutral() { return In(); }

    static DEVICE Reducer of(Value value, Index, const Options& options) {
        const double size = fabs(double(value));
        if ((OMIT_NAN && size != size) || (SCALED && size == 0)) return {};
        return {size, SCALED ? 1 : power(size, options.p)};
    }

    DEVICE Reducer then(const Reducer& later, const Options& options) const {
        if (!SCALED) return {0, total + later.total};
        if (later.scale == 0) return *this;
        const bool grows = later.scale > scale || later.scale != later.scale;
        if (INFINITE) return grows ? later : *this;
        const double factor = power(grows ? scale / later.scale : later.scale / scale, options.p);
        return {grows ? later.scale : scale,
                grows ? total * factor + later.total : total + later.total * factor};
    }
    DEVICE Reducer with(const Reducer& other, const Options& options) const {
        return then(other, options);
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
