// Half types are packed two to a word and converted with integers. That needs no optional
// feature, and rounds to nearest even, which WGSL's own conversions do not promise.

fn cells_per_word(format: u32) -> u32 {
    return select(2u, 1u, format == FLOAT32);
}

// Returns the float32 bits of `cell`, given the word that holds it.
fn widen(word: u32, cell: u32, format: u32) -> u32 {
    if format == FLOAT32 {
        return word;
    }
    let half = (word >> (16u * (cell & 1u))) & 0xffffu;
    if format == BFLOAT16 {
        return half << 16u;
    }
    let size = half & 0x7fffu;
    let normal = (size << 13u) + select(112u << 23u, 224u << 23u, size >= 0x7c00u);
    let subnormal = as_bits(f32(size) * 0x1p-24f);
    return ((half & 0x8000u) << 16u) | select(normal, subnormal, size < 0x400u);
}

fn rounded_shift(value: u32, places: u32) -> u32 {
    return (value + (1u << (places - 1u)) - 1u + ((value >> places) & 1u)) >> places;
}

fn narrow(bits: u32, format: u32) -> u32 {
    if format == FLOAT32 {
        return bits;
    }
    let sign = (bits & SIGN) >> 16u;
    let size = magnitude(bits);
    if format == BFLOAT16 {
        return sign | select(rounded_shift(size, 16u), 0x7fc0u, is_nan(bits));
    }
    let exponent = size >> 23u;
    if exponent < 113u {
        return sign | rounded_shift((size & 0x7fffffu) | 0x800000u, min(126u - exponent, 25u));
    }
    let finite = min(rounded_shift(size - (112u << 23u), 13u), 0x7c00u);
    return sign | select(finite, 0x7e00u, is_nan(bits));
}

fn value_at(cell: u32) -> u32 {
    return widen(load_values(cell / cells_per_word(VALUE_FORMAT)), cell, VALUE_FORMAT);
}
