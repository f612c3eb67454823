// Exact averages of integers, rounded half to even.

template <class T>
DEVICE T rounded_up_if_due(T quotient, T rest, T divisor) {
    return quotient + (rest > divisor - rest || (rest == divisor - rest && quotient % 2));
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
