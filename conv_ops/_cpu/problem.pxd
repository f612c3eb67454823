# A request in C form, and the geometry that drivers ask of it. `_window.py` defines the rules.

from .items cimport ceil_div, clamp, floor_div, i64, i128
from .parallel cimport Status

cdef enum:
    MOST_AXES = 8

cdef struct Axis:
    i64 size, windows, kernel, stride, dilation, before, after, low, high
    bint adaptive

cdef enum Reducer:
    REDUCE_SUM
    REDUCE_MEAN
    REDUCE_MAX
    REDUCE_MIN
    REDUCE_LP
    REDUCE_MEDIAN
    REDUCE_MODE

cdef enum DivisorRule:
    VALID
    PADDED
    KERNEL
    FIXED

cdef enum PadMode:
    CONSTANT
    EDGE
    REFLECT
    SYMMETRIC
    WRAP

cdef struct Problem:
    int rank
    Axis[MOST_AXES] axes
    i64 batch, channels
    # For a convolution.
    i64 filters, groups
    bint channels_last
    # The `Kind` of the data and of the result. A bool is a U8 whose highest value is 1.
    int kind, result_kind
    bint is_bool
    Reducer reducer
    DivisorRule divisor_rule
    i64 divisor
    double p
    # An lp pool may take its powers in floats, because its caller checks the result's range.
    bint in_floats
    bint omit_nan, trusted_indices, interruptible
    # The rest concerns columns. `layout` holds the letters n, c, k and o.
    char[4] layout
    i64 itemsize
    PadMode pad_mode
    const char* pad_value

cdef struct Operands:
    const char* first
    const char* second
    const char* third
    char* result
    i64* indices
    # Set with the status BAD_INDEX.
    i64 bad_index

ctypedef Status (*Driver)(const Problem* problem, Operands* operands) noexcept nogil

# A window's taps on data along one axis: `count` of them, from position `first`.
cdef struct Taps:
    i64 first, count

cdef struct Range:
    i64 start, stop


cdef inline i64 span_of(const Axis* axis) noexcept nogil:
    return axis.dilation * (axis.kernel - 1) + 1


cdef inline i64 reach_of(const Axis* axis, i64 windows) noexcept nogil:
    """Cells from the first tap of some consecutive windows to their last."""
    return (windows - 1) * axis.stride + span_of(axis)


cdef inline bint is_padded(const Axis* axis) noexcept nogil:
    """Whether any tap misses the data."""
    return not axis.adaptive and (
        -axis.before < axis.low or reach_of(axis, axis.windows) - axis.before > axis.high
    )


cdef inline Range unpadded_windows(const Axis* axis) noexcept nogil:
    return Range(
        max(ceil_div(axis.low + axis.before, axis.stride), 0),
        min(floor_div(axis.high + axis.before - span_of(axis), axis.stride) + 1, axis.windows),
    )


cdef inline i64 scaled_down(i64 value, i64 numerator, i64 denominator, bint up) noexcept nogil:
    return <i64>((<i128>value * numerator + (denominator - 1 if up else 0)) // denominator)


cdef inline Taps taps_between(const Axis* axis, i64 window, i64 low, i64 high) noexcept nogil:
    cdef i64 start = window * axis.stride - axis.before
    cdef i64 first = clamp(ceil_div(low - start, axis.dilation), 0, axis.kernel)
    cdef i64 stop = clamp(ceil_div(high - start, axis.dilation), first, axis.kernel)
    return Taps(start + first * axis.dilation, stop - first)


cdef inline Taps data_taps(const Axis* axis, i64 window) noexcept nogil:
    cdef i64 first
    if not axis.adaptive:
        return taps_between(axis, window, axis.low, axis.high)
    first = scaled_down(window, axis.size, axis.windows, False)
    return Taps(first, scaled_down(window + 1, axis.size, axis.windows, True) - first)


cdef inline i64 most_taps(const Axis* axis) noexcept nogil:
    """A bound on any window's taps on data."""
    if axis.adaptive:
        return min(axis.size // axis.windows + 2, axis.size)
    return min(axis.kernel, ceil_div(axis.high - axis.low, axis.dilation))


cdef inline i64 divisor_factor(const Axis* axis, DivisorRule rule, i64 window) noexcept nogil:
    if rule == FIXED:
        return 1
    if rule == VALID or axis.adaptive:
        return data_taps(axis, window).count
    if rule == PADDED:
        return taps_between(axis, window, -axis.before, axis.size + axis.after).count
    return axis.kernel


cdef inline Range cells_under(const Axis* axis, i64 window, i64 count) noexcept nogil:
    """The data that `count` windows can read."""
    cdef i64 start = window * axis.stride - axis.before
    if axis.adaptive:
        return Range(
            scaled_down(window, axis.size, axis.windows, False),
            scaled_down(window + count, axis.size, axis.windows, True),
        )
    return Range(
        clamp(start, axis.low, axis.high), clamp(start + reach_of(axis, count), axis.low, axis.high)
    )


cdef inline Range windows_over(const Axis* axis, i64 cell, i64 count) noexcept nogil:
    """The windows whose span meets `count` cells."""
    if axis.adaptive:
        return Range(
            scaled_down(cell, axis.windows, axis.size, False),
            scaled_down(cell + count, axis.windows, axis.size, True),
        )
    cell += axis.before
    return Range(
        clamp(ceil_div(cell - span_of(axis) + 1, axis.stride), 0, axis.windows),
        clamp(floor_div(cell + count - 1, axis.stride) + 1, 0, axis.windows),
    )


cdef inline i64 most_overlap(const Axis* axis) noexcept nogil:
    """A bound on the windows that meet one cell."""
    if axis.adaptive:
        return axis.windows // axis.size + 2
    return min(ceil_div(span_of(axis), axis.stride), axis.windows)


cdef inline i64 source_of(const Axis* axis, PadMode mode, i64 position) noexcept nogil:
    """The cell whose value a mode other than CONSTANT puts at `position`."""
    cdef i64 offset = position - axis.low, length = axis.high - axis.low, period = length
    if mode == EDGE:
        return clamp(position, axis.low, axis.high - 1)
    if mode != WRAP:
        period = max(2 * (length - (mode == REFLECT)), 1)
    offset -= floor_div(offset, period) * period
    return axis.low + (offset if offset < length else period - (mode == SYMMETRIC) - offset)


cdef inline Range folded_padding(const Axis* axis, PadMode mode) noexcept nogil:
    """How many positions before the data, and after it, fold onto it."""
    if mode == CONSTANT:
        return Range(0, 0)
    return Range(
        max(axis.low + axis.before, 0),
        max(reach_of(axis, axis.windows) - axis.before - axis.high, 0),
    )


cdef inline double most_folded(const Axis* axis, PadMode mode) noexcept nogil:
    """A bound on the positions that hold one cell's value."""
    cdef Range padding = folded_padding(axis, mode)
    if mode != EDGE and max(padding.start, padding.stop) < axis.high - axis.low:
        return 1 + (padding.start > 0) + (padding.stop > 0)
    return 1.0 + padding.start + padding.stop


cdef inline Problem as_planes(const Problem* problem) noexcept nogil:
    """The same pool with its channels last: channels-first planes are a batch of one channel."""
    cdef Problem planes = problem[0]
    if not problem.channels_last:
        planes.batch = problem.batch * problem.channels
        planes.channels = 1
        planes.channels_last = True
    return planes
