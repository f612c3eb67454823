"""The documented rules, one cell at a time in plain Python. It shares no code with conv_ops.

Each function takes one plane, as an object array of Python numbers in which None is masked.
"""

import math
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import product

import numpy as np


def is_nan(value):
    return value != value


def size_rule(n, kernel, stride, dilation, padding, rounding):
    """Return the window count and the padding before and after."""
    span = dilation * (kernel - 1) + 1
    if padding in ("same", "same_lower"):
        count = math.ceil(Fraction(n, stride))
        total = max((count - 1) * stride + span - n, 0)
        before = (math.floor if padding == "same" else math.ceil)(total / 2)
        return count, before, total - before
    before, after = (0, 0) if padding == "valid" else padding
    steps = Fraction(n + before + after - span, stride)
    count = (math.floor if rounding == "floor" else math.ceil)(steps) + 1
    return count - (rounding == "ceil" and (count - 1) * stride >= n + before), before, after


def _axis_windows(n, kernel, stride, dilation, padding, rounding, pad_mode):
    """List each window's taps: a cell's number, or "value", "padding" or "overhang"."""
    count, before, after = size_rule(n, kernel, stride, dilation, padding, rounding)
    kept = [cell for cell in range(n) if -before <= cell < n + after]
    starts = [i * stride - before for i in range(count)]
    margin = n + abs(before) + count * stride + kernel * dilation
    if pad_mode not in (None, "constant"):
        extended = np.pad(kept, margin, pad_mode).tolist()

    def tap(position):
        if kept and kept[0] <= position <= kept[-1]:
            return position
        if pad_mode is None:
            return "padding" if position < n + after else "overhang"
        return "value" if pad_mode == "constant" else extended[position - kept[0] + margin]

    return [[tap(start + j * dilation) for j in range(kernel)] for start in starts]


def sliding(size, kernel, stride, dilation=None, padding="valid", rounding="floor", pad_mode=None):
    paddings = [padding] * len(size) if isinstance(padding, str) else padding
    rules = zip(size, kernel, stride, dilation or [1] * len(size), paddings, strict=True)
    return _combined([_axis_windows(*rule, rounding, pad_mode) for rule in rules])


def adaptive(size, counts):
    def bounds(i, n, o):
        return range(math.floor(Fraction(i * n, o)), math.ceil(Fraction((i + 1) * n, o)))

    return _combined(
        [[bounds(i, n, o) for i in range(o)] for n, o in zip(size, counts, strict=True)]
    )


def _combined(axes):
    """Return an object array that holds the list of taps of each window."""
    windows = np.empty([len(axis) for axis in axes], object)
    for place in np.ndindex(windows.shape):
        taps = product(*(axis[i] for axis, i in zip(axes, place, strict=True)))
        windows[place] = [min((t for t in tap if isinstance(t, str)), default=tap) for tap in taps]
    return windows


def _read(plane, taps, pad_value=0):
    """Return (tap, value) for the taps that have a value."""
    taps = [tap for tap in taps if tap not in ("padding", "overhang")]
    return [(tap, pad_value if tap == "value" else plane[tap]) for tap in taps]


def _divisor(taps, rule):
    left_out = {"valid": ("padding", "overhang"), "padded": ("overhang",), "kernel": ()}
    return sum(tap not in left_out[rule] for tap in taps) if isinstance(rule, str) else rule


def _quotient(total, divisor):
    if isinstance(total, complex):
        return complex(_quotient(total.real, divisor), _quotient(total.imag, divisor))
    if divisor == 0:
        return math.nan
    return Fraction(total, divisor) if type(total) is type(divisor) is int else total / divisor


def _norm(values, p):
    if any(map(is_nan, values)):
        return math.nan
    largest = max(map(abs, values), default=0)
    if p == math.inf or largest in (0, math.inf):
        return largest
    return largest * math.fsum((abs(value) / largest) ** p for value in values) ** (1 / p)


def pool(name, plane, windows, identity=None, masked=False, **options):
    """Return the values and the indices."""
    values, indices = np.empty(windows.shape, object), np.full(windows.shape, -1, object)
    for place, taps in np.ndenumerate(windows):
        values[place], tap = _pool_one(name, plane, taps, identity, masked, **options)
        if isinstance(tap, tuple):
            indices[place] = int(np.ravel_multi_index(tap, plane.shape))
    return values, indices


def _pool_one(
    name, plane, taps, identity, masked, nan_policy="", pad_value=0, divisor="valid", p=2
):
    cells = _read(plane, taps, pad_value)
    unmasked = [(tap, value) for tap, value in cells if value is not None]
    used = [(tap, value) for tap, value in unmasked if nan_policy != "omit" or not is_nan(value)]
    values = [value for _, value in used]
    if masked and not unmasked:
        return None, None
    if name in ("sum", "lp"):
        return (sum(values) if name == "sum" else _norm(values, p)), None
    if unmasked and not used:
        return math.nan, None
    if name == "avg":
        skipped = len(cells) - len(used) if divisor in ("valid", "padded") else 0
        return _quotient(sum(values), _divisor(taps, divisor) - skipped), None
    if nans := [tap for tap, value in used if is_nan(value)]:
        return math.nan, nans[0]
    if name == "median":
        ranked = sorted(values)
        return _quotient(ranked[(len(ranked) - 1) // 2] + ranked[len(ranked) // 2], 2), None
    if name == "mode":
        return min(Counter(values).items(), key=lambda item: (-item[1], item[0]))[0], None
    best = {"max": max, "min": min}[name]
    return best(used, key=lambda cell: cell[1], default=(None, identity))[::-1]


def im2col(plane, windows, kernel, pad_value=0):
    columns = np.empty((math.prod(kernel), *windows.shape), object)
    for place, taps in np.ndenumerate(windows):
        columns[:, *place] = [value for _, value in _read(plane, taps, pad_value)]
    return columns.reshape(*kernel, *windows.shape)


def col2im(columns, windows, size, reduce="sum", weights=None):
    columns = columns.reshape(-1, *windows.shape)
    weights = [1] * len(columns) if weights is None else weights.ravel().tolist()
    arrivals, image = defaultdict(list), np.zeros(size, object)
    for place, taps in np.ndenumerate(windows):
        for tap, value, weight in zip(taps, columns[:, *place], weights, strict=True):
            if tap != "value":
                arrivals[tap].append((value, weight))
    for cell, pairs in arrivals.items():
        pairs = [pair for pair in pairs if pair[0] is not None]
        values = [value for value, _ in pairs]
        if not pairs:
            image[cell] = None
        elif reduce == "mean":
            total = sum(_scaled(value, weight) for value, weight in pairs)
            image[cell] = _quotient(total, sum(weight for _, weight in pairs))
        elif reduce == "max":
            image[cell] = math.nan if any(map(is_nan, values)) else max(values)
        else:
            image[cell] = sum(values)
    return image


def _scaled(value, factor):
    if isinstance(value, complex):
        return complex(value.real * factor, value.imag * factor)
    return value * factor


def scatter(values, indices, size, windows=None):
    """Add `values` at `indices`, or with no `windows` assign them."""
    image = np.zeros(size, object)
    for place, index in np.ndenumerate(indices):
        if index == -1:
            continue
        if not 0 <= index < image.size:
            raise IndexError
        cell = np.unravel_index(index, size)
        if windows is not None and cell not in windows[place]:
            raise IndexError
        image[cell] = values[place] if windows is None else image[cell] + values[place]
    return image


def avg_backward(grad, windows, size, divisor="valid"):
    image = np.zeros(size, object)
    for place, taps in np.ndenumerate(windows):
        share = _quotient(grad[place], _divisor(taps, divisor))
        for tap, _ in _read(image, taps):
            image[tap] += share
    return image


def lp_backward(grad, plane, windows, p=2):
    image = np.zeros(plane.shape, object)
    for place, taps in np.ndenumerate(windows):
        cells = [(tap, value) for tap, value in _read(plane, taps) if value]
        norm = _norm([value for _, value in cells], p)
        if p == math.inf:
            cells = [(tap, value) for tap, value in cells if abs(value) == norm][:1]
        for tap, value in cells:
            slope = 1 if p == math.inf else (abs(value) / norm) ** (p - 1)
            image[tap] += grad[place] * slope * (value / abs(value))
    return image
