// The Reducer of sums and averages. It adds in Total, and divides in Quotient.

#include <quotients.cuh>

// A template, so that only the branches which suit these types are compiled.
template <class Sum, class Number>
struct Adder {
    Sum total = Sum();
    Index omitted = 0;

    static DEVICE In neutral() { return In(); }

    static DEVICE Adder of(Value value, Index, const Options&) {
        const bool omits = OMIT_NAN && value != value;
        return {omits ? Sum() : Sum(value), omits};
    }

    DEVICE Adder then(const Adder& later, const Options&) const {
        return {Sum(total + later.total), OMIT_NAN ? omitted + later.omitted : 0};
    }
    DEVICE Adder with(const Adder& other, const Options& options) const {
        return then(other, options);
    }

    DEVICE auto result(const Geometry& g, const Index (&window)[RANK],
                       const Options& options) const {
        if constexpr (!AVERAGE) {
            if constexpr (is_float<Number>) return Number(total);
            else return total;
        } else if constexpr (!is_float<Number>) {
            return rounded_quotient(total, divisor_of<Number, DIVISOR>(g, window, options));
        } else {
            if (OMIT_NAN && omitted && omitted == count_taps<Index>(g, window))
                return Number(not_a_number());
            const Number divisor = divisor_of<Number, DIVISOR>(g, window, options);
            return quotient(Number(total),
                            OMIT_NAN && DIVISOR != GIVEN ? divisor - omitted : divisor);
        }
    }

    DEVICE Index index() const { return -1; }
};

using Reducer = Adder<Total, Quotient>;
