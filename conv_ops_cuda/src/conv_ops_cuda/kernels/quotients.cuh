// The division in an average.

// One step of refinement rounds correctly for whole divisors up to 2**20. It has no branch, unlike
// the operator, and results with one divisor share its reciprocal.
DEVICE float quotient(float total, float divisor) {
    const float inverse = rough_reciprocal(divisor), estimate = total * inverse;
    if (sizeof(Out) < sizeof(float)) return estimate;
    const float refined = fmaf(fmaf(-estimate, divisor, total), inverse, estimate);
    return refined == refined ? refined : estimate;
}

DEVICE double quotient(double total, double divisor) { return total / divisor; }

// Integers round half to even.
template <class T>
DEVICE T rounded_up_if_due(T whole, T rest, T divisor) {
    return whole + (rest > divisor - rest || (rest == divisor - rest && whole % 2));
}

template <class T>
DEVICE T rounded_quotient(T total, T divisor) {
    const T size = total < 0 ? -total : total, parts = divisor < 0 ? -divisor : divisor;
    const T quotient = rounded_up_if_due(size / parts, size % parts, parts);
    return (total < 0) != (divisor < 0) ? -quotient : quotient;
}

// Returns the quotient's low 64 bits.
DEVICE u64 rounded_quotient(Wide total, i64 divisor) {
    const bool negative = total.high >> 63;
    const u64 low = negative ? -total.low : total.low;
    const u64 high = negative ? ~total.high + (total.low == 0) : total.high;
    const u64 parts = divisor < 0 ? -divisor : divisor;
    u64 quotient = 0, rest = high % parts;
#pragma unroll 1
    for (int bit = 63; bit >= 0; bit--) {
        rest = rest << 1 | (low >> bit & 1);
        quotient = quotient << 1 | (rest >= parts);
        if (rest >= parts) rest -= parts;
    }
    quotient = rounded_up_if_due(quotient, rest, parts);
    return negative != (divisor < 0) ? -quotient : quotient;
}
