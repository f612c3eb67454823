# Where each result along one axis takes its items from: a window's cells, or a cell's taps.

from .items cimport floor_div, i64
from .problem cimport (
    CONSTANT, Axis, DivisorRule, PadMode, Range, Taps, data_taps, divisor_factor, folded_padding,
    most_folded, most_overlap, most_taps, source_of, span_of, unpadded_windows, windows_over,
)

cdef struct Sources:
    const Axis* axis
    # Whether the results are the cells of col2im, and not the windows of a pool.
    bint folds
    PadMode pad_mode
    DivisorRule rule
    # Bytes between the source's cells, or between its windows and between its taps.
    i64 pitch, tap_pitch
    # A bound on the sources of one result.
    i64 most
    # In this range, results `period` apart have the same sources, moved by `advance` bytes.
    Range regular
    i64 period, advance


cdef inline Sources pool_sources(const Axis* axis, DivisorRule rule, i64 pitch) noexcept nogil:
    cdef Range regular = Range(0, 0) if axis.adaptive else unpadded_windows(axis)
    return Sources(
        axis, False, CONSTANT, rule, pitch, 0, most_taps(axis), regular, 1,
        min(axis.stride, axis.size) * pitch,
    )


cdef inline Sources fold_sources(
    const Axis* axis, PadMode mode, i64 pitch, i64 tap_pitch
) noexcept nogil:
    cdef Range padding = folded_padding(axis, mode)
    cdef i64 margin = max(padding.start, padding.stop) + (mode != CONSTANT)
    cdef Range regular = Range(
        max(span_of(axis) - axis.stride - axis.before, axis.low + margin),
        min(axis.windows * axis.stride - axis.before, axis.high - margin),
    )
    cdef double most = min(most_overlap(axis), axis.kernel) * most_folded(axis, mode)
    return Sources(
        axis, True, mode, DivisorRule.VALID, pitch, tap_pitch, <i64>min(most, 2.0 ** 53), regular,
        axis.stride, pitch,
    )


cdef inline i64 result_count(const Sources* line) noexcept nogil:
    return line.axis.size if line.folds else line.axis.windows


cdef inline i64 irregular_count(const Sources* line) noexcept nogil:
    return result_count(line) - max(line.regular.stop - line.regular.start, 0)


cdef inline i64 list_taps_at(const Sources* line, i64 position, i64* offsets) noexcept nogil:
    cdef const Axis* axis = line.axis
    cdef Range windows = windows_over(axis, position, 1)
    cdef i64 window, distance, tap, count = 0
    for window in range(windows.stop - 1, windows.start - 1, -1):
        distance = position + axis.before - window * axis.stride
        tap = floor_div(distance, axis.dilation)
        if tap * axis.dilation == distance:
            offsets[count], count = window * line.pitch + tap * line.tap_pitch, count + 1
    return count


cdef inline i64 list_sources(const Sources* line, i64 result, i64* offsets) noexcept nogil:
    """Write the byte offsets of one result's sources, and return how many it has."""
    cdef const Axis* axis = line.axis
    cdef i64 tap, position, count
    cdef Taps taps
    if not line.folds:
        taps = data_taps(axis, result)
        for tap in range(taps.count):
            offsets[tap] = (taps.first + tap * axis.dilation) * line.pitch
        return taps.count
    if not axis.low <= result < axis.high:
        return 0
    count = list_taps_at(line, result, offsets)
    cdef Range padding = folded_padding(axis, line.pad_mode)
    for tap in range(-padding.start, padding.stop):
        position = tap + (axis.low if tap < 0 else axis.high)
        if source_of(axis, line.pad_mode, position) == result:
            count += list_taps_at(line, position, offsets + count)
    return count


cdef inline i64 divisor_of(const Sources* line, i64 result, i64 sources) noexcept nogil:
    """This axis's factor of an average's divisor. A cell that nothing covers stays 0."""
    if line.folds:
        return max(sources, 1)
    return sources if line.rule == DivisorRule.VALID else divisor_factor(
        line.axis, line.rule, result
    )
