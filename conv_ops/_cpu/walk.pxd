from .items cimport i64
from .parallel cimport Status, is_interrupted
from .problem cimport MOST_AXES, Operands, Problem, Taps, data_taps
from .tiling cimport Block

cdef enum Selection:
    EVERY_WINDOW
    NEGATIVE_INDICES
    UNSAFE_NORMS

cdef enum:
    CELLS_PER_PIECE = 1 << 20

# One window's cells, as rows of flat positions in the plane. A long row comes in pieces.
cdef struct Cells:
    int rank
    i64 total, row, length, step
    i64[MOST_AXES] counts, steps, done


cdef void walk_block(
    const Problem* problem, const Operands* operands, const Block* windows, Selection selection
) noexcept nogil
cdef Status walk_everything(const Problem* problem, Operands* operands) noexcept nogil
cdef double norm_of(
    const Problem* problem, Cells* cells, const char* plane, double* largest
) noexcept nogil


cdef inline void find_cells(Cells* cells, const Problem* problem, const i64* window) noexcept nogil:
    """Point `cells` at the first row of a window. It has none if `total` is 0."""
    cdef i64 stride = 1
    cdef int axis
    cdef Taps taps
    cells.rank, cells.total, cells.row = problem.rank, 1, 0
    for axis in range(problem.rank - 1, -1, -1):
        taps = data_taps(&problem.axes[axis], window[axis])
        cells.row += taps.first * stride if taps.count else 0
        cells.steps[axis] = problem.axes[axis].dilation * stride if taps.count > 1 else 0
        cells.counts[axis], cells.done[axis] = taps.count, 0
        cells.total *= taps.count
        stride *= problem.axes[axis].size
    cells.length = min(cells.counts[problem.rank - 1], cells.total, <i64>CELLS_PER_PIECE)
    cells.step = cells.steps[problem.rank - 1]


cdef inline bint next_piece(Cells* cells) noexcept nogil:
    """Move along a row. After its last piece, return False and move back to its first."""
    cdef int last = cells.rank - 1
    cdef i64 done = (cells.done[last] + cells.length) % cells.counts[last]
    cells.row += (done - cells.done[last]) * cells.step
    cells.done[last], cells.length = done, min(cells.counts[last] - done, <i64>CELLS_PER_PIECE)
    return done > 0


cdef inline bint next_row(Cells* cells) noexcept nogil:
    """Move to the next row. After the last, return False and move back to the first."""
    cdef int axis
    if cells.total > CELLS_PER_PIECE:
        if is_interrupted():
            return False
        if next_piece(cells):
            return True
    for axis in range(cells.rank - 2 if cells.total else -1, -1, -1):
        if cells.done[axis] + 1 < cells.counts[axis]:
            cells.done[axis] += 1
            cells.row += cells.steps[axis]
            return True
        cells.row -= cells.done[axis] * cells.steps[axis]
        cells.done[axis] = 0
    return False
