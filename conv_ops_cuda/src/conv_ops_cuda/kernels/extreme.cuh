// The Reducer of max and min pools. Every Reducer starts empty or is made `of` one cell. It is
// joined by `then` to one whose cells come later, and by `with` to any other.

// Whether `a` is strictly better than `b`. A NaN is better than any number.
DEVICE bool beats(Value a, Value b) { return (b == b) & !(LARGEST ? a <= b : a >= b); }

struct Reducer {
    Value best = start();
    Index cell = -1;

    static DEVICE Value start() {
        return OMIT_NAN && !INDICES ? Value(not_a_number()) : Value(IDENTITY);
    }
    static DEVICE In neutral() { return convert<In>(start()); }

    static DEVICE Reducer of(Value value, Index at, const Options&) {
        if constexpr (MAGNITUDES) value = Value(fabs(double(value)));
        if (INDICES && OMIT_NAN && value != value) return {};
        // Padding must not beat a cell, as its magnitude could.
        return {INDICES && MAGNITUDES && at < 0 ? start() : value, at};
    }

    DEVICE Reducer then(const Reducer& later, const Options&) const {
        const Value value = later.best;
        if constexpr (INDICES) {
            const bool wins = (cell < 0) | beats(value, best);
            return {wins ? value : best, wins ? later.cell : cell};
        } else if constexpr (OMIT_NAN) {
            return {(LARGEST ? value > best : value < best) || best != best ? value : best};
        } else if constexpr (same<Value, float>) {
            return {extreme_or_nan<LARGEST>(best, value)};
        } else {
            return {beats(value, best) ? value : best};
        }
    }

    DEVICE Reducer with(const Reducer& other, const Options& options) const {
        const bool is_later = !INDICES || other.cell > cell;
        return is_later ? then(other, options) : other.then(*this, options);
    }

    DEVICE Value result(const Geometry& g, const Index (&window)[RANK], const Options&) const {
        if constexpr (!OMIT_NAN) return best;
        if (count_taps<Index>(g, window) == 0) return Value(IDENTITY);
        return INDICES && cell < 0 ? Value(not_a_number()) : best;
    }

    DEVICE Index index() const { return cell; }
};
