// Finds the first index that is neither -1 nor in its window's runs, which count positions.
// The tally ends as the complement of that window, or stays 0.

fn is_allowed(low: u32, high: u32) -> bool {
    var rest = low;
    var inside = high == 0u;
    for (var done = 1u; done <= RANK; done++) {
        let axis = parameters.geometry.axes[RANK - done];
        let position = take(&rest, max(axis.size, 1u));
        var entry = position - place.first[RANK - done];
        let between_taps = take(&entry, axis.step) != 0u;
        inside &= position >= place.first[RANK - done] && !between_taps;
        inside &= entry < place.count[RANK - done];
    }
    return (inside && rest == 0u) || (low == NONE && high == NONE);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < parameters.launch.count {
        let window = parameters.launch.first + id.x;
        go_to(window);
        if !is_allowed(load_indices(2u * window), load_indices(2u * window + 1u)) {
            raise_tally(0u, ~window);
        }
    }
}
