"""Turn windows inside out: list, for the cells along an axis, the taps that land on them."""

from .items cimport ceil_div, floor_div, gcd
from .problem cimport CONSTANT, Range, reach_of, source_of


cdef i64 most_covers(const Axis* axis, PadMode mode, i64 cells) noexcept nogil:
    cdef i64 padding = (
        max(reach_of(axis, axis.windows) - axis.before - axis.high, 0) + max(axis.before, 0)
    )
    padding = 0 if mode == CONSTANT else min(padding, axis.kernel * axis.windows)
    return min(cells, 3 * axis.kernel) + padding


cdef void add_cover(Coverage* coverage, Cover cover, i64 joinable_from) noexcept nogil:
    """Append `cover`, or make it one more phase of one of the last few."""
    cdef Cover* earlier
    cdef i64 place
    for place in range(max(joinable_from, coverage.length - 8), coverage.length):
        earlier = &coverage.covers[place]
        if (
            earlier.cell + earlier.phases == cover.cell
            and earlier.tap + earlier.phases == cover.tap
            and earlier.count == cover.count and earlier.taps == cover.taps
            and earlier.window == cover.window
        ):
            earlier.phases += 1
            return
    coverage.covers[coverage.length] = cover
    coverage.length += 1


cdef void cover_positions(
    Coverage* coverage, const Axis* axis, PadMode mode, Range positions, bint joins_phases
) noexcept nogil:
    """List the covers of some positions: of data if `mode` is CONSTANT, or else of padding.

    Taps `tap_step` apart land on the same positions. The first of them puts window q on a
    position, and the j-th puts window q - j * window_step there, if there is such a window.
    """
    cdef i64 tap, origin, q, stop, family, first, last, length, cell, skip = coverage.window_step
    cdef i64 turn, turns = min(axis.kernel, coverage.tap_step), first_tap = 0
    # Under a very long stride, visit only the taps that land on these positions.
    if axis.dilation == 1 and positions.stop - positions.start < turns:
        turns, first_tap = positions.stop - positions.start, positions.start + axis.before
    for turn in range(turns):
        tap = (first_tap + turn) % coverage.tap_step if first_tap else turn
        if tap >= axis.kernel:
            continue
        origin = tap * axis.dilation - axis.before
        family = ceil_div(axis.kernel - tap, coverage.tap_step)
        q = max(ceil_div(positions.start - origin, axis.stride), 0)
        stop = min(
            ceil_div(positions.stop - origin, axis.stride), axis.windows + (family - 1) * skip
        )
        while q < stop:
            first = max(ceil_div(q - axis.windows + 1, skip), 0)
            last = min(floor_div(q, skip), family - 1)
            # The taps stay the same until the first of them leaves, or another joins.
            length = min(stop, first * skip + axis.windows if first <= last else stop) - q
            if last + 1 < family:
                length = min(length, (last + 1) * skip - q)
            cell = origin + q * axis.stride
            if mode != CONSTANT and first <= last:
                cell, length = source_of(axis, mode, cell), 1
            if first <= last and coverage.start <= cell < coverage.start + coverage.count:
                coverage.uncovered -= length if mode == CONSTANT else 0
                add_cover(
                    coverage,
                    Cover(
                        cell, length, axis.stride if length > 1 else 1, 1,
                        last - first + 1, tap + first * coverage.tap_step, q - first * skip,
                    ),
                    0 if joins_phases and mode == CONSTANT else coverage.length,
                )
            q += length


cdef void start_coverage(Coverage* coverage, const Axis* axis, i64 start, i64 count) noexcept nogil:
    cdef i64 common = gcd(axis.stride, axis.dilation)
    coverage.tap_step = floor_div(axis.stride, common)
    coverage.window_step = floor_div(axis.dilation, common)
    coverage.start, coverage.count, coverage.uncovered, coverage.length = start, count, count, 0


cdef void find_covers(
    Coverage* coverage, const Axis* axis, PadMode mode, i64 start, i64 count, bint joins_phases
) noexcept nogil:
    """List the covers of `count` cells. With a pad mode, a cell can be in several."""
    start_coverage(coverage, axis, start, count)
    cover_positions(
        coverage, axis, CONSTANT, Range(max(start, axis.low), min(start + count, axis.high)),
        joins_phases
    )
    if mode != CONSTANT:
        cover_positions(coverage, axis, mode, Range(-axis.before, axis.low), False)
        cover_positions(
            coverage, axis, mode, Range(axis.high, reach_of(axis, axis.windows) - axis.before),
            False
        )


cdef void find_ragged_covers(
    Coverage* coverage, const Axis* axis, i64 start, i64 count
) noexcept nogil:
    """List one cover per phase, as if windows went on for ever. The caller masks the others."""
    cdef i64 tap, origin, q, length
    cdef i64 low = max(start, axis.low), high = min(start + count, axis.high)
    start_coverage(coverage, axis, start, count)
    for tap in range(min(axis.kernel, coverage.tap_step)):
        origin = tap * axis.dilation - axis.before
        q = ceil_div(low - origin, axis.stride)
        length = ceil_div(high - origin, axis.stride) - q
        if length > 0:
            coverage.covers[coverage.length] = Cover(
                origin + q * axis.stride, length, axis.stride, 1,
                ceil_div(axis.kernel - tap, coverage.tap_step), tap, q,
            )
            coverage.length, coverage.uncovered = coverage.length + 1, coverage.uncovered - length
