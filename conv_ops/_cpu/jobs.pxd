# What drivers ask of row kernels. A job names bytes and strides, never window geometry.

from libc.stdint cimport uint64_t

from .items cimport Item, i64

cdef enum:
    # How many bytes past a scratch buffer's end a vector load may touch.
    SLACK = 256
    MOST_STRIP_TAPS = 7

# Three nested loops: blocks, rows, and `width` lanes. Strides are in bytes, steps in items.
# `aux` is a third position that moves with the loops; each job says what it means.
cdef struct Span:
    char* dst
    const char* src
    i64 aux
    i64 blocks, dst_block, src_block, aux_block
    i64 rows, dst_row, src_row, aux_row
    i64 width, dst_step, src_step, aux_step
    # The array that `src` points into. Loads may stray within it, but stores are exact.
    const char* begin
    const char* end

cdef enum Op:
    SUM
    MAX
    MAX_OMITTING_NAN
    QUOTIENT          # The first tap over the second.
    QUOTIENT_OR_ZERO  # The same, but 0 where the second is 0.

cdef enum Transform:
    KEEP
    ABSOLUTE
    SQUARE
    POWER
    COUNT

# `head` + `tail` is the exponent to twice a double's digits, and `head` has few of them.
cdef struct Exponent:
    double value, head, tail
    # The value if it is a small integer, or else 0.
    int whole

# Memory that a later job needs: `lines` cache lines from `next` are prefetched for each vector.
cdef struct Lookahead:
    const char* next
    i64 lines

# dst = finish(op over the taps of transform(src + offsets[tap])), computed in `work`.
cdef struct Sweep:
    Op op
    int work, src_kind, dst_kind
    # The result for no taps at all.
    Item identity
    # XORed into each item before MAX and after. It turns MAX into min, or signed into unsigned.
    Item flip
    i64 taps
    const i64* offsets
    # What to prefetch: this, unless NULL, and the destination this many bytes on.
    Lookahead* lookahead
    i64 dst_ahead
    # Applied to each item as it is read.
    Transform transform
    bint zero_nans
    const Exponent* power
    # Each tap's factor, or NULL.
    const double* weights
    # For each tap, a row of all-ones or all-zeros work items to AND it with; or NULL.
    const char** masks
    # If not 0, the work items this many bytes from `dst` join the taps. -1 means `dst` itself.
    i64 carry
    # If not NULL, the result is divided by divisors[aux], and by lane_divisors[lane] if given.
    const double* divisors
    const char* lane_divisors
    # If not NULL, the result is raised to this.
    const Exponent* root

# Cell i of dst = op over the cells in counts[i] items from src + starts[i], `src_step` apart.
# A cell is `channels` items, which must fit in a vector. The starts never fall, and no count is
# over `longest`.
cdef struct Runs:
    Sweep sweep
    i64 channels, longest
    const i64* starts
    const i64* counts

# Row i of dst = op over the first `first + i * every` rows of src, of which `available` exist.
# With `merges`, what dst held joins them.
cdef struct Scan:
    Sweep sweep
    i64 first, every, available
    bint merges

# dst = the largest tap, and indices = aux + positions[that tap]. Both are laid out alike.
cdef struct Argmax:
    int work, dst_kind
    Item flip
    i64 taps
    const i64* offsets
    const char* positions
    char* values
    i64* indices
    # Set if some window's largest tap is NaN or no better than padding; its index is negative.
    bint undecided
    bint omit_nan

# dst = factors * sign(src) * |src| ** exponent, or 0 where src is 0, for `width` lanes in a row.
# With no `dst`, only the range of `src` is checked.
cdef struct Slopes:
    int work, dst_kind, src_kind, factor_kind
    const char* factors
    Exponent exponent
    # Set if an item other than 0 has a magnitude that is not between 1 / limit and limit.
    bint out_of_range
    # A `factor_limit` of 0 checks nothing.
    double src_limit, factor_limit

# A channel's weight for a tap is at channel * channel_stride + weight_offsets[tap].
cdef struct Depthwise:
    int kind
    i64 taps, channel_stride
    const i64* offsets
    const i64* weight_offsets
    # The taps are listed in evenly spaced runs of this many.
    i64 run
    # For `weigh`, indexed in bytes. `bias` may be NULL.
    const char* weights
    const char* bias
    # For `sum_taps`: the weight's gradient, indexed in items, and the end of the array of `dst`.
    double* totals
    const char* dst_end

# dst = op over a square of taps. `src` holds `rows` by `columns` items, and the first window starts
# at `first_row` and `first_column`, which may lie outside. Loads stray past the ends of rows.
cdef struct Strips:
    Op op
    int work
    Item identity, flip
    i64 kernel, stride, dilation, rows, columns, first_row, first_column
    # Work items, or NULL: the result is divided by their product, and by `divisor`.
    const char* row_divisors
    const char* lane_divisors
    double divisor
    # How many blocks go through each strip together.
    i64 blocks
    # How far on to prefetch.
    i64 src_ahead, dst_ahead
    # Set if the source holds a NaN, which leaves a maximum wrong.
    bint saw_nan

# dst = the sum of `height` by `width` cells of `channels` items, divided as for `Strips`.
# `src` holds `rows` by `columns` items. The first window starts at `first_row`, maybe outside them.
cdef struct Running:
    int work, src_kind, dst_kind
    i64 height, width, channels, rows, columns, first_row
    # Zeros, from a window before the first one. The columns of `src` start at `first_column`.
    char* sums
    i64 first_column
    const char* row_divisors
    const char* lane_divisors
    double divisor

# Each tap is the row at its source offset, with `fill` in the lanes that its masks leave out: one
# bit per lane, one word per vector. Taps go to their own `dst_offsets`, or with none are summed.
cdef struct Shifts:
    i64 itemsize, taps
    Item fill
    const i64* src_offsets
    const i64* dst_offsets
    const uint64_t* masks

ctypedef void (*RowKernel)(const Span* span, void* job) noexcept nogil

cdef struct RowKernels:
    i64 vector_bytes
    RowKernel sweep
    RowKernel runs
    RowKernel scan
    RowKernel doubling
    RowKernel strips
    RowKernel running
    RowKernel shifts
    # Its job is in pick_jobs.pxd.
    RowKernel pick
    # Its job is in product_jobs.pxd.
    RowKernel multiply
    RowKernel argmax
    RowKernel slopes
    # Their jobs are in order_jobs.pxd.
    RowKernel encode, rank, histograms, vote
    # These take a pointer to the item size, an i64 that is 1, 2, 4 or 8.
    RowKernel copy
    RowKernel copy_listed
    RowKernel transpose
    RowKernel interleave
    # These two take a Depthwise.
    RowKernel weigh
    RowKernel sum_taps
    # Their jobs are in gradient_jobs.pxd.
    RowKernel window_argmax, check_indices, expand
