// The term of a plain sum.

fn term(address: u32) -> u32 {
    return value_at(address);
}
