// A window's gradient goes to the cell that its index names.

fn term(window: u32) -> u32 {
    if load_indices(2u * window) != place.position {
        return 0u;
    }
    return value_at(window);
}
