// What every shader shares. The host prepends the constants and each buffer's accessors.
//
// Floats travel as their float32 bits and are classified by them, because a WGSL compiler may
// assume that there are no NaNs and no infinities, and may flush subnormals.

const NONE = 0xffffffffu;
const SIGN = 0x80000000u;
const INFINITY = 0x7f800000u;
const NAN = 0x7fc00000u;

const FLOAT32 = 0u;
const FLOAT16 = 1u;
const BFLOAT16 = 2u;

// The invocations of one launch cover `count` cells from `first`.
struct Launch {
    first: u32,
    count: u32,
    // How many partial states each cell has before and after this launch.
    parts_in: u32,
    parts_out: u32,
}

struct Parameters {
    launch: Launch,
    @align(16) geometry: Geometry,
}

@group(0) @binding(0) var<uniform> parameters: Parameters;

fn as_float(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}

fn as_bits(value: f32) -> u32 {
    return bitcast<u32>(value);
}

fn magnitude(bits: u32) -> u32 {
    return bits & ~SIGN;
}

fn is_nan(bits: u32) -> bool {
    return magnitude(bits) > INFINITY;
}

// Removes the fastest-varying coordinate from a flat index, and returns it.
fn take(index: ptr<function, u32>, size: u32) -> u32 {
    let rest = *index / size;
    let coordinate = *index - rest * size;
    *index = rest;
    return coordinate;
}
