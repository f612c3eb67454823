// col2im's mean. The state is the weighted total and the total weight.

fn leaf(address: u32) -> State {
    var weight = 1.0;
    if HAS_WEIGHTS {
        weight = as_float(load_weights(inner_index(address)));
    }
    return State(as_bits(as_float(value_at(address)) * weight), as_bits(weight));
}

fn merge(earlier: State, later: State) -> State {
    return bitcast<State>(bitcast<vec2<f32>>(earlier) + bitcast<vec2<f32>>(later));
}

fn finish(state: State) -> u32 {
    if magnitude(state.y) == 0u {
        return 0u;
    }
    return as_bits(as_float(state.x) / as_float(state.y));
}
