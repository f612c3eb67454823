"""One wild call of `conv_ops.capi`: it agrees with the public function, or writes nothing."""

import math

import numpy as np

import conv_ops as co
from benchmarks import capi
from conv_ops.testing._case import as_tuple

from .fuzz_functions import LAYOUTS
from .wild import HUGE, LIMIT, assert_same, draw_geometry, draw_values

ROUNDINGS = ("floor", "ceil", "cover_all")
DIVISORS = {0: "valid", -1: "padded", -2: "kernel", 7: 7, LIMIT: LIMIT}
NONSENSE = (0, -1, 3, 9, -LIMIT, -LIMIT - 1, LIMIT + 1, 2**63 - 1, -(2**63), *HUGE)
FIRST_AXIS = 5
GARBAGE = 77


def check_call(rng):
    """Check one call, and return whether it gave a value."""
    name = rng.choice(("im2col", "col2im", "max_pool", "avg_pool"))
    dtype, layout = rng.choice(("float32", "float64")), rng.choice(LAYOUTS)
    geometry = draw_geometry(rng, huge_kernels="pool" in name)
    axes = [(a.size, a.kernel, a.stride, a.dilation, a.before, a.after) for a in geometry.axes]
    fields = capi.geometry(*geometry[:3], ROUNDINGS.index(geometry.rounding), axes)
    if spoils := rng.random() < 0.3:
        place = rng.randrange(len(fields))
        fields = np.concatenate([fields, np.zeros(48, np.int64)])
        fields[place] = rng.choice(NONSENSE)

    image = geometry.shape("size")
    other = geometry.shape("windows") if "pool" in name else geometry.columns(layout)
    source = draw_values(rng, other if name == "col2im" else image, dtype)
    result = np.full(math.prod(image if name == "col2im" else other), GARBAGE, dtype)
    indices = np.full(result.size, GARBAGE, np.int64)
    divisor, pad_value = rng.choice(list(DIVISORS)), rng.choice((0.0, -0.0, 1.5))
    with_indices = rng.random() < 0.5
    extra, options = {
        "im2col": ((layout.encode(), pad_value), {"layout": layout, "pad_value": pad_value}),
        "col2im": ((layout.encode(),), {"layout": layout}),
        "max_pool": ((indices.ctypes.data * with_indices,), {"return_indices": with_indices}),
        "avg_pool": ((divisor,), {"divisor": DIVISORS[divisor]}),
    }[name]
    buffers = (source.ctypes.data, source.size, result.ctypes.data, result.size)
    status = capi.function(name, dtype)(fields.ctypes.data, *buffers, *extra)

    try:
        meant = _meaning(name, fields.tolist(), layout, source.size, result.size, geometry)
        assert (status == 0) == (meant is not None), status
        assert meant or spoils
        if meant is None:
            assert (result == GARBAGE).all() and (indices == GARBAGE).all()
        elif meant.batch * meant.channels:
            expected = _expected(name, meant, source, options)
            for actual, want in zip((result, indices), expected, strict=False):
                assert_same(actual[: want.size].reshape(want.shape), want)
                assert (actual[want.size :] == GARBAGE).all()
    except BaseException as error:
        error.add_note(f"capi.{name} {dtype} {fields.tolist()} {options}")
        raise
    return status == 0


def _meaning(name, fields, layout, source_room, result_room, geometry):
    """Return what `fields` describe by the rules of the Python functions, if the buffers suit."""
    batch, channels, last, rounding, rank = fields[:FIRST_AXIS]
    if not (
        0 <= batch <= LIMIT >= channels >= 0 <= last <= 1 and 0 <= rounding < 3 and 0 < rank < 9
    ):
        return None
    axes = []
    for start in range(FIRST_AXIS, FIRST_AXIS + 6 * rank, 6):
        size, kernel, stride, dilation, before, after = fields[start : start + 6]
        rule = {"stride": stride, "dilation": dilation, "padding": ((before, after),)}
        try:
            windows = co.output_size(size, kernel, rounding=ROUNDINGS[rounding], **rule)
        except ValueError:
            return None
        axes.append(co.Axis(size, windows, kernel, stride, dilation, before, after))
    meant = type(geometry)(batch, channels, bool(last), ROUNDINGS[rounding], tuple(axes))
    other = meant.shape("windows") if "pool" in name else meant.columns(layout)
    items = [math.prod(meant.shape("size")), math.prod(other)]
    reads, writes = items[::-1] if name == "col2im" else items
    return meant if reads <= source_room and writes <= result_room else None


def _expected(name, geometry, source, options):
    shape = geometry.columns(options["layout"]) if name == "col2im" else geometry.shape("size")
    if not math.prod(geometry.shape("size")) and max(*shape, *geometry.each("size")) >= HUGE[0]:
        return ()  # NumPy cannot hold every empty shape.
    array = source.ravel()[: math.prod(shape)].reshape(shape)
    sizes = geometry.each("size" if name == "col2im" else "kernel")
    function = getattr(co, name)
    return as_tuple(function(array, sizes, **geometry.keywords, **options, backend="reference"))
