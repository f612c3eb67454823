// The Reducer of max and min pools. Every Reducer is given a thread's cells in rising order.

// Whether `a` is strictly better than `b`. A NaN is better than any number.
DEVICE bool beats(Value a, Value b) { return b == b && !(LARGEST ? a <= b : a >= b); }

struct Reducer {
    Value best = start();
    Index cell = -1;

    static DEVICE Value start() {
        return OMIT_NAN && !INDICES ? Value(not_a_number()) : Value(IDENTITY);
    }
    static DEVICE In neutral() { return convert<In>(start()); }

    DEVICE void add(Value value, Index at, const Options&) {
        if constexpr (MAGNITUDES) value = Value(fabs(double(value)));
        if constexpr (INDICES) {
            const bool wins = (!OMIT_NAN || value == value) & ((cell < 0) | beats(value, best));
            best = wins ? value : best;
            cell = wins ? at : cell;
        } else if constexpr (OMIT_NAN) {
            best = (LARGEST ? value > best : value < best) || best != best ? value : best;
        } else if constexpr (same<Value, float>) {
            best = extreme_or_nan<LARGEST>(best, value);
        } else {
            best = beats(value, best) ? value : best;
        }
    }

    DEVICE void merge(const Reducer& other, const Options& options) {
        if constexpr (!INDICES) {
            add(other.best, 0, options);
        } else if (other.cell >= 0) {
            const bool tie_won = !beats(best, other.best) && other.cell < cell;
            if (cell < 0 || beats(other.best, best) || tie_won) *this = other;
        }
    }

    DEVICE Value result(const Geometry& g, const Index (&window)[RANK], const Options&) const {
        if constexpr (!OMIT_NAN) return best;
        if (count_taps<Index>(g, window) == 0) return Value(IDENTITY);
        return INDICES && cell < 0 ? Value(not_a_number()) : best;
    }

    DEVICE Index index() const { return cell; }
};
