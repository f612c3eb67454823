// The lp norm. The state is the largest magnitude, and the sum of (magnitude / largest) ** p.

fn leaf(address: u32) -> State {
    let bits = value_at(address);
    let skipped = is_nan(bits) && has_option(OMIT_NAN);
    return State(select(magnitude(bits), 0u, skipped), as_bits(1.0));
}

fn merge(earlier: State, later: State) -> State {
    let large = select(earlier, later, later.x > earlier.x);
    let small = select(later, earlier, later.x > earlier.x);
    if small.x == 0u || large.x >= INFINITY {
        return large;
    }
    let share = as_float(small.y) * ratio_power(small.x, large.x, parameters.geometry.p);
    return State(large.x, as_bits(as_float(large.y) + share));
}

fn finish(state: State) -> u32 {
    let total = as_float(state.y);
    let p = parameters.geometry.p;
    if state.x == 0u || state.x >= INFINITY || total == 1.0 || has_option(ABSOLUTE) {
        return state.x;
    }
    if p == 1.0 || p == 2.0 {
        return as_bits(as_float(state.x) * select(total, sqrt(total), p == 2.0));
    }
    // Under a small p the root alone can overflow although the norm fits.
    let root = min(log2(total) / p, 512.0);
    let largest = split(state.x);
    let scaled = split(as_bits(largest.fraction * exp2(fract(root))));
    let exponent = scaled.exponent + largest.exponent + i32(floor(root)) + 127;
    if exponent < 1 || exponent > 254 {
        return select(INFINITY, 0u, exponent < 1);
    }
    return (as_bits(scaled.fraction) & 0x7fffffu) | (u32(exponent) << 23u);
}
