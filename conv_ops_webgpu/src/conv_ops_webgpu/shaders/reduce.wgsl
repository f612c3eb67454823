// Merges each cell's taps, in row-major order, with the reducer's `leaf`, `merge` and `finish`.
// A state of zeros is empty.
//
// No invocation merges more than FAN things, since a driver may cut a long loop short without a
// word. A cell with more taps gets several partial states, which later launches merge in turn.

alias State = vec2<u32>;

fn offset_of(axis: u32, entry: u32) -> u32 {
    let offset = place.first[axis] + entry * parameters.geometry.axes[axis].step;
    // Listed runs point into the table, because their offsets are not evenly spaced.
    if LISTED {
        return load_table(offset);
    }
    return offset;
}

fn merge_taps(part: u32) -> State {
    var state = State();
    var tap = part * FAN;
    let end = min(tap + FAN, place.taps);
    let row_length = place.count[RANK - 1u];
    var row = tap;
    var entry = take(&row, max(row_length, 1u));
    while tap < end {
        var address = place.base;
        var rest = row;
        for (var done = 2u; done < RANK; done++) {
            address += offset_of(RANK - done, take(&rest, place.count[RANK - done]));
        }
        if RANK > 1u {
            address += offset_of(0u, rest);
        }
        let stop = min(row_length, entry + end - tap);
        tap += stop - entry;
        for (; entry < stop; entry++) {
            state = merge(state, leaf(address + offset_of(RANK - 1u, entry)));
        }
        entry = 0u;
        row++;
    }
    return state;
}

fn merge_partials(cell: u32, part: u32) -> State {
    var state = State();
    let end = min((part + 1u) * FAN, parameters.launch.parts_in);
    for (var other = part * FAN; other < end; other++) {
        let word = 2u * (other * parameters.launch.count + cell);
        state = merge(state, State(load_partials(word), load_partials(word + 1u)));
    }
    return state;
}

// `cell` counts from the launch's first.
fn state_of(cell: u32, part: u32) -> State {
    go_to(parameters.launch.first + cell);
    if HAS_PARTIALS {
        return merge_partials(cell, part);
    }
    return merge_taps(part);
}

fn write_state(id: u32) {
    var part = id;
    let cell = take(&part, parameters.launch.count);
    if part < parameters.launch.parts_out {
        let state = state_of(cell, part);
        let slot = id + select(0u, parameters.launch.first, parameters.launch.parts_out == 1u);
        store_states(2u * slot, state.x);
        store_states(2u * slot + 1u, state.y);
    }
}

fn write_word(id: u32) {
    let lanes = cells_per_word(RESULT_FORMAT);
    if id * lanes >= parameters.launch.count {
        return;
    }
    var word = 0u;
    for (var lane = 0u; lane < lanes; lane++) {
        let state = state_of(min(id * lanes + lane, parameters.launch.count - 1u), 0u);
        word |= narrow(finish(state), RESULT_FORMAT) << (16u * lane);
        if HAS_WINNERS {
            // Only an extreme has winners: its rank, then its address.
            let found = state.x > 1u;
            store_winners(2u * place.cell, select(NONE, inner_index(state.y), found));
            store_winners(2u * place.cell + 1u, select(NONE, 0u, found));
        }
    }
    store_result(parameters.launch.first / lanes + id, word);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if HAS_STATES {
        write_state(id.x);
    } else {
        write_word(id.x);
    }
}
