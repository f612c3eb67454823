# One instruction set's module: every row kernel, and the table through which drivers call them.
# In these modules `inline` always inlines, so a literal argument specialises a whole loop.

from conv_ops._cpu.jobs cimport RowKernels
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES

include "powers.pxi"
include "lanewise.pxi"
include "lines.pxi"
include "sweep.pxi"
include "scans.pxi"
include "doubling.pxi"
include "strips.pxi"
include "running.pxi"
include "shifts.pxi"
include "picks.pxi"
include "runs.pxi"
include "tail.pxi"
include "argmax.pxi"
include "window_argmax.pxi"
include "index_check.pxi"
include "expansion.pxi"
include "copy.pxi"
include "depthwise.pxi"
include "products.pxi"
include "keys.pxi"
include "selection.pxi"
include "ranks.pxi"
include "histograms.pxi"
include "votes.pxi"
include "slopes.pxi"

cdef RowKernels table
table.vector_bytes = VECTOR_BYTES
table.sweep = sweep
table.runs = runs
table.scan = scan
table.doubling = doubling
table.strips = strips
table.running = running
table.shifts = shifts
table.pick = pick
table.argmax = argmax
table.window_argmax = window_argmax
table.check_indices = check_indices
table.expand = expand
table.copy = copy
table.copy_listed = copy_listed
table.transpose = transpose
table.multiply = multiply
table.weigh = weigh
table.sum_taps = sum_taps
table.encode = encode
table.rank = rank
table.histograms = histograms
table.vote = vote
table.slopes = slopes
table.interleave = interleave

address = <size_t>&table
