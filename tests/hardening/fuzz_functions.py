"""One wild call of a public function: it gives the reference's value, or a clear error."""

import math
from itertools import permutations

import numpy as np

import conv_ops as co
from conv_ops import testing
from conv_ops._arguments import PAD_MODES
from conv_ops.testing._case import as_tuple

from .wild import HUGE, IMPOSSIBLE, QUICK, assert_same, draw_geometry, draw_values, scrambled

LAYOUTS = ["".join(order) for order in permutations("ncko")]
DTYPES = ("float32",) * 4 + ("float64", "float16", "uint8", "int16", "int32", "int64", "bool")
REFUSALS = (ValueError, TypeError, IndexError, MemoryError, OverflowError)
NONSENSE = (0, -1, -(2**60), 2**60, 2**60 + 1, 2**63, -(2**63), 2**64, 1.5, True, "x", ())


def draw_call(rng):
    """Return a function, its arrays, its other arguments by name, and the geometry."""
    name = rng.choice(testing.FUNCTIONS + testing.CONVOLUTIONS)
    geometry = draw_geometry(rng, huge_kernels="pool" in name)
    options, dtype = geometry.keywords, rng.choice(DTYPES)
    size, kernel = geometry.each("size"), geometry.each("kernel")
    image, pooled = (draw_values(rng, geometry.shape(f), dtype) for f in ("size", "windows"))

    def maybe(share, key, *values):
        if rng.random() < share:
            options[key] = rng.choice(values)

    if "adaptive" in name or name == "max_unpool":
        options = {"channels_last": geometry.channels_last}
    elif "pool" not in name:
        # A transpose folds its padding back cell by cell, even between the windows.
        is_slow = name in ("conv_transpose", "conv_backward") and geometry.cells("reach") > QUICK
        maybe(0.4 * (not is_slow), "pad_mode", *PAD_MODES)
    elif name.endswith("_pool"):
        maybe(0.2 * (name != "mode_pool"), "nan_policy", "omit")
        if not QUICK < geometry.cells("reach") < IMPOSSIBLE:
            is_slow = (
                QUICK < geometry.cells("kernel", "windows") and geometry.cells("reach") <= QUICK
            )
            maybe(0.2 * (not is_slow and image.size > 0), "pad_mode", *PAD_MODES)
    if name.startswith("avg"):
        maybe(0.6, "divisor", "padded", "kernel", -3, 2**60)
    if name.startswith("lp"):
        maybe(0.6, "p", 1, 3, 1.5, math.inf)
    if name.endswith(("max_pool", "min_pool")):
        maybe(0.5, "return_indices", True)

    if name.startswith("conv"):
        arrays = _convolution_arrays(rng, name, geometry, image, pooled, options)
    elif name == "col2im":
        maybe(0.4, "reduce", "mean", "max")
        options |= {"layout": rng.choice(LAYOUTS), "spatial_shape": size}
        arrays = [draw_values(rng, geometry.columns(options["layout"]), dtype)]
    elif name == "lp_pool_backward":
        arrays, options["kernel"] = [pooled, image], kernel
    elif name.endswith(("backward", "unpool")):
        arrays = [pooled, _indices(rng, name, geometry, image)] if "max" in name else [pooled]
        options |= {"spatial_shape": size} | ({"kernel": kernel} if "stride" in options else {})
    elif "adaptive" in name:
        arrays, options["output_size"] = [image], geometry.each("windows")
    else:
        maybe(0.7 * (name == "im2col"), "layout", *LAYOUTS)
        arrays, options["kernel"] = [image], kernel
    return getattr(co, name), arrays, options, geometry


def _convolution_arrays(rng, name, geometry, image, pooled, options):
    channels, kernel = geometry.channels, geometry.each("kernel")
    options["groups"] = rng.choice((1, max(channels, 1)))
    depth = channels // options["groups"]
    shape = (*kernel, depth, channels) if geometry.channels_last else (channels, depth, *kernel)
    weight = np.nan_to_num(draw_values(rng, shape, image.dtype))
    image, pooled = np.nan_to_num(image), np.nan_to_num(pooled)
    if name == "conv_transpose":
        options["spatial_shape"] = geometry.each("size")
        return [pooled, weight]
    return [image, weight] if name == "conv" else [pooled, image, weight]


def _indices(rng, name, geometry, image):
    options = {"return_indices": True, "backend": "reference"}
    if "adaptive" in name and 0 not in geometry.each("size"):
        options["channels_last"] = geometry.channels_last
        indices = co.adaptive_max_pool(image, geometry.each("windows"), **options)[1]
    else:
        indices = co.max_pool(image, geometry.each("kernel"), **geometry.keywords, **options)[1]
    if indices.size and rng.random() < 0.3:
        cells = math.prod(geometry.each("size"))
        planted = rng.choice((-1, -2, 0, cells - 1, cells, -(2**63), 2**63 - 1, *HUGE[2:5]))
        indices.flat[rng.randrange(indices.size)] = planted
    return indices


def spoiled(rng, value):
    """Return `value` with nonsense in place of it, or of one entry."""
    if not isinstance(value, tuple) or rng.random() < 0.2:
        return rng.choice(NONSENSE)
    place = rng.randrange(len(value))
    return (*value[:place], spoiled(rng, value[place]), *value[place + 1 :])


def is_slow(geometry, options):
    """Whether spoiled options are valid, and ask for much work that a machine could do."""
    rule = {key: options[key] for key in ("stride", "dilation", "padding", "rounding")}
    kernel = options.get("kernel", geometry.each("kernel"))
    try:
        windows = co.output_size(geometry.each("size"), kernel, **rule)
    except REFUSALS:
        return False
    cells = geometry.cells() * math.prod(windows)
    is_empty = not geometry.batch * geometry.channels
    return "pad_mode" in options or is_empty or geometry.cells("windows") < cells < IMPOSSIBLE


def outcome(function, arrays, options, **more):
    """Return the results, or the type of an error that says what is wrong and how to mend it."""
    try:
        return as_tuple(function(*arrays, **options, **more))
    except REFUSALS as error:
        if "; " not in str(error):
            raise
        return type(error)


def check_call(rng):
    """Check one call, and return whether it gave a value."""
    function, arrays, options, geometry = draw_call(rng)
    if rng.random() < 0.2:
        key = rng.choice(list(options))
        changed = options | {key: spoiled(rng, options[key])}
        options = options if "stride" in options and is_slow(geometry, changed) else changed
    try:
        with np.errstate(all="ignore"):
            return _check(rng, function, arrays, options)
    except BaseException as error:
        error.add_note(f"{function.__name__} {[(a.shape, a.dtype.name) for a in arrays]} {options}")
        raise


def _check(rng, function, arrays, options):
    expected = outcome(function, arrays, options, backend="reference")
    inputs = [scrambled(rng, array) for array in arrays]
    actual = outcome(function, inputs, options, backend="cpu")
    if isinstance(expected, type) or isinstance(actual, type):
        assert actual is expected, (actual, expected)
        return False
    for result, want in zip(actual, expected, strict=True):
        assert_same(result, want)

    out = [scrambled(rng, np.ones_like(want)) for want in expected]
    overlaps = rng.random() < 0.3 and out[0].size > 0 and inputs[0].size > 0
    if overlaps:
        inputs[0], out[0] = _overlapping(rng, arrays[0], expected[0])
    before = [array.tobytes() for array in (*inputs, *out)]
    written = outcome(function, inputs, options, out=tuple(out) if len(out) > 1 else out[0])
    if overlaps:
        assert written is ValueError
        assert before == [array.tobytes() for array in (*inputs, *out)]
    else:
        assert before[: len(inputs)] == [array.tobytes() for array in inputs]
        for result, want in zip(out, expected, strict=True):
            assert_same(result, want)
    return True


def _overlapping(rng, array, like):
    """Return a copy of `array`, and an array like `like` that shares at least one byte with it."""
    start = rng.choice((0, array.nbytes - 1, rng.randrange(array.nbytes)))
    memory = np.zeros(array.nbytes + like.nbytes, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory)
    copy[...] = array
    return copy, np.ndarray(like.shape, like.dtype, memory, start)
