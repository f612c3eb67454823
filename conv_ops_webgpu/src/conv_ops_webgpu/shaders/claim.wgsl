// Unpooling's first pass: each cell's tally ends as one more than the last window that names it.
// A launch binds one page of the tally, whose number is in `options`.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < parameters.launch.count {
        let window = parameters.launch.first + id.x;
        go_to(window);
        let index = load_indices(2u * window);
        let cell = place.base + index * parameters.geometry.inner_stride;
        let on_page = cell / PAGE_WORDS == parameters.geometry.options;
        if on_page && index < parameters.geometry.inner_size {
            raise_tally(cell % PAGE_WORDS, window + 1u);
        }
    }
}
