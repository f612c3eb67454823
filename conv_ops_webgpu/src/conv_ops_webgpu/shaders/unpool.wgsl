// Unpooling's second pass. The table holds the claims.

alias Geometry = vec4<u32>;

fn result_unit(cell: u32, within_item: u32) -> u32 {
    let claim = load_table(cell);
    if claim == 0u {
        return 0u;
    }
    return unit_of(claim - 1u, within_item);
}
