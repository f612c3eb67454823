// Powers of ratios of magnitudes. Exponents are kept apart, so no step overflows or underflows.

struct Scaled {
    fraction: f32,
    exponent: i32,
}

// `size` is finite and above 0. The fraction is in [1, 2).
fn split(size: u32) -> Scaled {
    let subnormal = size < 0x800000u;
    let normal = select(size, as_bits(f32(size)), subnormal);
    let exponent = i32(normal >> 23u) - select(127, 276, subnormal);
    return Scaled(as_float((normal & 0x7fffffu) | 0x3f800000u), exponent);
}

// The base 2 logarithm, exact at 1 where WGSL's need not be.
fn logarithm(value: f32) -> f32 {
    return select(log2(value), 0.0, value == 1.0);
}

fn ratio(small: u32, large: u32) -> Scaled {
    let above = split(small);
    let below = split(large);
    let fraction = select(above.fraction / below.fraction, 1.0, above.fraction == below.fraction);
    return Scaled(fraction, above.exponent - below.exponent);
}

// Returns (small / large) ** power, for finite magnitudes with 0 < small <= large.
fn ratio_power(small: u32, large: u32, power: f32) -> f32 {
    let quotient = ratio(small, large);
    if power == 1.0 || power == 2.0 {
        let plain = quotient.fraction * as_float(u32(max(quotient.exponent + 127, 0)) << 23u);
        return select(plain, plain * plain, power == 2.0);
    }
    return exp2(power * (logarithm(quotient.fraction) + f32(quotient.exponent)));
}
