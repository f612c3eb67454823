"""Put a whole call to the oracle, one plane at a time."""

import math
from fractions import Fraction

import numpy as np

from . import oracle

GEOMETRY = ("stride", "dilation", "padding", "rounding", "pad_mode")


def python_numbers(array):
    data = np.asarray(array)
    wide = {"b": np.int64, "i": np.int64, "u": np.uint64, "c": complex}.get(data.dtype.kind, float)
    return np.where(np.ma.getmaskarray(array), None, data.astype(wide).astype(object))


def as_dtype(numbers, dtype):
    """Round the oracle's exact numbers to `dtype`, with 0 for a masked cell."""
    values = [0 if value is None else value for value in numbers.ravel()]
    if dtype.kind not in "biu":
        values = [float(value) if isinstance(value, (int, Fraction)) else value for value in values]
        return np.array(values).astype(dtype).reshape(numbers.shape)
    # A sum past 64 bits wraps, as NumPy's does.
    wrapped = np.array([round(value) % 2**64 for value in values], np.uint64)
    return wrapped.astype(dtype).reshape(numbers.shape)


def refuse_overflow(numbers, dtype):
    if dtype is not None and dtype.kind in "biu":
        lowest, highest = _identity("max", dtype), _identity("min", dtype)
        values = [value for value in numbers.flat if value is not None]
        if not all(math.isfinite(value) and lowest <= round(value) <= highest for value in values):
            raise OverflowError


def _identity(name, dtype):
    if dtype.kind in "iu":
        return getattr(np.iinfo(dtype), "min" if name == "max" else "max")
    return (name != "max") if dtype.kind == "b" else (-math.inf if name == "max" else math.inf)


def _reordered(array, source, target, ranks):
    """Move the groups of axes from the order `source` to the order `target`."""
    axes = iter(range(array.ndim))
    groups = {group: [next(axes) for _ in range(ranks[group])] for group in source}
    return array.transpose([axis for group in target for axis in groups[group]])


def answer(function, arguments, options):
    """Return the call's results, as object arrays in which None is masked."""
    arrays = [value for value in arguments if isinstance(value, np.ndarray)]
    shapes, options = arguments[len(arrays) :], dict(options)
    rank, last = len(shapes[0]), options.pop("channels_last")
    image = "noc" if last else "nco"
    columns = options.pop("layout", "nokc" if last else "ncko")
    source = columns if function == "col2im" else image
    target = columns if function == "im2col" else image
    leading = arrays[0].ndim - rank * (len(source) - 2)
    ranks = {"n": max(leading - 1, 0), "c": min(leading, 1), "k": rank, "o": rank}
    standard = {3: "nco", 4: "ncko"}
    stacks = [_reordered(python_numbers(a), source, standard[len(source)], ranks) for a in arrays]
    planes = stacks[0].shape[:leading]
    each = _plane_rule(function, [s.shape[leading:] for s in stacks], shapes, options, arrays[0])
    per_plane = [each(*(stack[place] for stack in stacks)) for place in np.ndindex(planes)]
    results = [np.stack(one).reshape(planes + one[0].shape) for one in zip(*per_plane, strict=True)]
    return [_reordered(result, standard[len(target)], target, ranks) for result in results]


def _plane_rule(function, plane_shapes, shapes, options, first):
    """Return the function from one plane of each array to one plane of each result."""
    options.pop("dtype", None)
    plane, size = plane_shapes[-1], shapes[0]
    geometry = {name: options.pop(name) for name in GEOMETRY if name in options}
    if function == "max_unpool":
        return lambda values, indices: [oracle.scatter(values, indices, size)]
    if function in ("im2col", "col2im"):
        geometry.setdefault("pad_mode", "constant")
    if function == "col2im":
        windows = oracle.sliding(size, plane[: len(size)], **geometry)
        return lambda columns: [oracle.col2im(columns, windows, size, **options)]
    if function.startswith("adaptive"):
        windows = oracle.adaptive(*((size, plane) if "backward" in function else (plane, size)))
    else:
        windows = oracle.sliding(size if len(shapes) == 2 else plane, shapes[-1], **geometry)
    name = function.removeprefix("adaptive_").replace("_pool", "")
    rules = {
        "im2col": lambda x: [oracle.im2col(x, windows, shapes[0], **options)],
        "max_backward": lambda grad, indices: [oracle.scatter(grad, indices, size, windows)],
        "avg_backward": lambda grad: [oracle.avg_backward(grad, windows, size, **options)],
        "lp_backward": lambda grad, x: [oracle.lp_backward(grad, x, windows, **options)],
    }
    count = 1 + options.pop("return_indices", False)
    settings = _identity(name, first.dtype), np.ma.isMaskedArray(first)
    return rules.get(name, lambda x: oracle.pool(name, x, windows, *settings, **options)[:count])
