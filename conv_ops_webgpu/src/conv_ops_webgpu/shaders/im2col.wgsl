// Where each item of the columns comes from.

struct Axis {
    kernel: u32,
    windows: u32,
    tap_step: u32,
    window_step: u32,
    // Where this axis's offsets into the image start in the table. NONE there is padding.
    @size(16) table: u32,
}

struct Geometry {
    // The sizes of the columns' groups of axes, fastest first.
    groups: vec4<u32>,
    // Which of those is the batch, the channel, the kernel and the window.
    order: vec4<u32>,
    batch_stride: u32,
    @size(12) channel_stride: u32,
    axes: array<Axis, RANK>,
}

fn result_unit(index: u32, within_item: u32) -> u32 {
    var rest = index;
    var group: vec4<u32>;
    group.x = take(&rest, parameters.geometry.groups.x);
    group.y = take(&rest, parameters.geometry.groups.y);
    group.z = take(&rest, parameters.geometry.groups.z);
    group.w = rest;

    let order = parameters.geometry.order;
    var item = group[order.x] * parameters.geometry.batch_stride
        + group[order.y] * parameters.geometry.channel_stride;
    var taps = group[order.z];
    var windows = group[order.w];
    var padding = false;
    for (var done = 1u; done <= RANK; done++) {
        let axis = parameters.geometry.axes[RANK - done];
        var tap = taps;
        var window = windows;
        if done < RANK {
            tap = take(&taps, axis.kernel);
            window = take(&windows, axis.windows);
        }
        let offset = load_table(axis.table + tap * axis.tap_step + window * axis.window_step);
        padding |= offset == NONE;
        item += offset;
    }
    if padding {
        // The table starts with the pad value's units.
        return load_table(within_item);
    }
    return unit_of(item, within_item);
}
