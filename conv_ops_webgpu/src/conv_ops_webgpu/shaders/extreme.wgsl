// Max and min. The state is the winner's rank and address. Rank 0 is no cell, and 1 an omitted NaN.

fn leaf(address: u32) -> State {
    var bits = value_at(address) ^ select(0u, SIGN, has_option(SMALLEST));
    if has_option(ABSOLUTE) {
        bits = magnitude(bits);
    }
    // Both zeros get the same rank.
    let rank = select(SIGN + magnitude(bits), SIGN - magnitude(bits), bits >= SIGN);
    return State(select(rank, select(NONE, 1u, has_option(OMIT_NAN)), is_nan(bits)), address);
}

fn merge(earlier: State, later: State) -> State {
    return select(earlier, later, later.x > earlier.x);
}

fn finish(state: State) -> u32 {
    if state.x != 0u {
        return value_at(state.y);
    }
    if has_option(EMPTY_IS_ZERO) {
        return 0u;
    }
    return select(SIGN | INFINITY, INFINITY, has_option(SMALLEST));
}
