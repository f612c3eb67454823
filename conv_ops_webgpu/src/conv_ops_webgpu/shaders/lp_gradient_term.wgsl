// A window's share of a cell's lp gradient. `norms` holds each window's state from the norm
// reducer or, under ABSOLUTE (p is infinite), from the extreme reducer.

// Returns (size / norm) ** (p - 1).
fn slope(size: u32, norm: State) -> u32 {
    let p = parameters.geometry.p;
    if p == 1.0 || has_option(ABSOLUTE) {
        return as_bits(1.0);
    }
    if is_nan(norm.x) || size == INFINITY {
        return NAN;
    }
    if norm.x == INFINITY {
        return select(0u, INFINITY, p < 1.0);
    }
    let total = as_float(norm.y);
    let root = select(exp2(logarithm(total) * (1.0 / p - 1.0)), inverseSqrt(total), p == 2.0);
    return as_bits(ratio_power(size, norm.x, p - 1.0) * root);
}

fn term(window: u32) -> u32 {
    let word = load_image(place.cell / cells_per_word(VALUE_FORMAT));
    let x = widen(word, place.cell, VALUE_FORMAT);
    let norm = State(load_norms(2u * window), load_norms(2u * window + 1u));
    if magnitude(x) == 0u || (has_option(ABSOLUTE) && norm.y != place.cell) {
        return 0u;
    }
    let factor = slope(magnitude(x), norm);
    if is_nan(x) || is_nan(factor) {
        return NAN;
    }
    return as_bits(as_float(value_at(window)) * as_float(factor)) ^ (x & SIGN);
}
