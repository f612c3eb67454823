// Which source cells belong to a cell. Along each axis they are a run, read from the table: a
// first offset and a count. The cell's taps are all combinations of one entry from each run.

struct Axis {
    positions: u32,
    // Where the axis's (first, count) pairs start in the table.
    runs: u32,
    step: u32,
    // Where its factors of the average's divisor start, or NONE.
    divisors: u32,
    // The size of the image along this axis.
    @size(16) size: u32,
}

struct Geometry {
    // The channel count in its position, and 1 in the other.
    leading: u32,
    trailing: u32,
    batch_stride: u32,
    channel_stride: u32,
    // The stride and size of the source's kernel axes if it has any, or else of its plane.
    inner_stride: u32,
    inner_size: u32,
    // These two mean what the reducer says.
    options: u32,
    p: f32,
    axes: array<Axis, RANK>,
}

struct Place {
    cell: u32,
    // The cell's flat index within its plane.
    position: u32,
    // The source address of its batch and channel.
    base: u32,
    taps: u32,
    divisor: f32,
    first: array<u32, RANK>,
    count: array<u32, RANK>,
}

var<private> place: Place;

fn go_to(cell: u32) {
    var rest = cell;
    var channel = 0u;
    if parameters.geometry.trailing > 1u {
        channel = take(&rest, parameters.geometry.trailing);
    }
    place = Place(cell, 0u, 0u, 1u, 1.0, array<u32, RANK>(), array<u32, RANK>());
    var stride = 1u;
    for (var done = 1u; done <= RANK; done++) {
        let axis = parameters.geometry.axes[RANK - done];
        let position = take(&rest, axis.positions);
        let count = load_table(axis.runs + 2u * position + 1u);
        place.first[RANK - done] = load_table(axis.runs + 2u * position);
        place.count[RANK - done] = count;
        place.taps *= count;
        place.position += position * stride;
        stride *= axis.positions;
        if axis.divisors != NONE {
            place.divisor *= as_float(load_table(axis.divisors + position));
        }
    }
    channel += take(&rest, parameters.geometry.leading);
    place.base = rest * parameters.geometry.batch_stride
        + channel * parameters.geometry.channel_stride;
}

fn inner_index(address: u32) -> u32 {
    return address / parameters.geometry.inner_stride % parameters.geometry.inner_size;
}

fn has_option(option: u32) -> bool {
    return (parameters.geometry.options & option) != 0u;
}
