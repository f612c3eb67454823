from .divisors cimport Divisors
from .items cimport i64
from .jobs cimport Exponent, Lookahead, Sweep
from .problem cimport Axis, Operands, Problem, is_padded, most_taps
from .tiling cimport Tiling, View

cdef enum:
    LADDER_BYTES = 8 * 1024

cdef struct Reduction:
    # One tap, from and to the work type.
    Sweep job
    # What happens to the data as it is first read: `job` with its kind and transform.
    Sweep reading
    # Whether results are divided by their divisors, or by their count of numbers.
    bint divides, divides_by_count
    # What `reading.power` points to, and what `root` does unless it is NULL.
    Exponent[2] exponents
    const Exponent* root
    # Whether results at the ends of the work type's range must be computed again, with scaling.
    bint rescues

# How the last axis is reduced.
cdef enum Ending:
    # As the others are, with channels in the lanes.
    ACROSS_CHANNELS
    # From rows padded with the identity, with consecutive windows in the lanes.
    PADDED_ROWS
    RUNS

cdef struct Plan:
    const Problem* problem
    const Reduction* how
    const Operands* operands
    View image, result
    # The same tiles twice: in memory order, and in the order in which to work through them.
    Tiling tiling, visits
    Ending ending
    int levels
    i64 lines_per_vector
    # Whether the pass before the last copies even a kernel of one cell.
    bint stages
    bint joins_last_axes
    double cost
    # Sizes, then offsets in the scratch.
    i64 buffer_size, level_size, scratch_size
    i64[2] buffers
    i64 padded, sums, ladder, run_table, row_divisors, lane_divisors

# What a thread keeps between tiles.
cdef struct State:
    Divisors divisors
    Lookahead lookahead
    i64[3] padding
    i64[2] run_windows


cdef void plan_passes(
    Plan* plan, const Problem* problem, const Reduction* how, const Operands* operands
) noexcept nogil
cdef i64 longest_chain(const Problem* problem) noexcept nogil


cdef inline bint scans(const Axis* axis) noexcept nogil:
    return not axis.adaptive and axis.windows >= 4 and most_taps(axis) >= 4 * axis.stride + 6


cdef inline bint picks_cells(const Axis* axis) noexcept nogil:
    """Whether each window is one cell, so that a view can stand in for a pass."""
    return axis.kernel == 1 and not axis.adaptive and not is_padded(axis)
