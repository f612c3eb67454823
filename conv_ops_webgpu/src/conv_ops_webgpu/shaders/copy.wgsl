// Copies items of any size, as units of UNIT_BYTES bytes. An invocation fills one word of the
// result, so no two share one.

const UNITS_PER_WORD = 4u / UNIT_BYTES;

fn unit_of(item: u32, within_item: u32) -> u32 {
    let unit = item * UNITS_PER_ITEM + within_item;
    let word = load_values(unit / UNITS_PER_WORD);
    return extractBits(word, 8u * UNIT_BYTES * (unit % UNITS_PER_WORD), 8u * UNIT_BYTES);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let start = id.x * UNITS_PER_WORD;
    if start >= parameters.launch.count {
        return;
    }
    var word = 0u;
    for (var lane = 0u; lane < UNITS_PER_WORD; lane++) {
        let unit = parameters.launch.first + min(start + lane, parameters.launch.count - 1u);
        let bits = result_unit(unit / UNITS_PER_ITEM, unit % UNITS_PER_ITEM);
        word |= bits << (8u * UNIT_BYTES * lane);
    }
    store_result(parameters.launch.first / UNITS_PER_WORD + id.x, word);
}
