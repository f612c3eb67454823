// Sums and averages of `term`. The state is the total of the numbers, and a count of the NaNs.

fn leaf(address: u32) -> State {
    let bits = term(address);
    return select(State(bits, 0u), State(0u, 1u), is_nan(bits));
}

fn merge(earlier: State, later: State) -> State {
    return State(as_bits(as_float(earlier.x) + as_float(later.x)), earlier.y + later.y);
}

fn finish(state: State) -> u32 {
    let nans = state.y;
    if nans > 0u && !has_option(OMIT_NAN) {
        return NAN;
    }
    if !has_option(AVERAGE) {
        return state.x;
    }
    var divisor = place.divisor;
    if has_option(COUNT_TAPS) {
        divisor = f32(place.taps - nans);
    } else if has_option(DISCOUNT_NANS) {
        divisor -= f32(nans);
    }
    if divisor == 0.0 || (nans > 0u && nans == place.taps) {
        return NAN;
    }
    return as_bits(as_float(state.x) / divisor);
}
