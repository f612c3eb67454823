# The median of bytes at a cost that does not grow with the window (Perreault and Hébert).
# Each column has a histogram, which moves down by two cells; the window's moves along by two
# columns. They are cumulative here, so that a rank's key is a count of bins.

from libc.stdint cimport int16_t, uint8_t
from libc.string cimport memset

from conv_ops._cpu.items cimport i64
from conv_ops._cpu.jobs cimport Span
from conv_ops._cpu.order_jobs cimport BYTE_VALUES, Histograms
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Vec


cdef inline int16_t counted_key(const char* cell, i64 marks, uint8_t flip) noexcept nogil:
    """A marked cell lies beyond every bin."""
    if marks and cell[marks]:
        return BYTE_VALUES
    return <uint8_t>cell[0] ^ flip


cdef inline void move_column(
    int16_t* column, int16_t entering, int16_t leaving, int16_t* window, const int16_t* passed
) noexcept nogil:
    """Swap one key of a column. Then add it to `window`, if any, in place of column `passed`."""
    cdef Vec[int16_t] v, limits = v.ramp() + v.all(1)
    cdef Vec[int16_t] new = v.all(entering), old = v.all(leaving)
    cdef int part, at
    for part in range(BYTE_VALUES // v.lanes()):
        at = part * v.lanes()
        # A bin counts the keys below its limit. It loses the old one unless that was not below.
        v = v.load(column + at).plus_one_if_above(limits, new)
        v = (v - v.all(1)).plus_one_if_above(old + v.all(1), limits)
        v.store(column + at)
        if window != NULL:
            v = v + v.load(window + at)
            (v if passed == NULL else v - v.load(passed + at)).store(window + at)
        limits = limits + v.all(v.lanes())


cdef inline int key_in_histogram(const int16_t* window, int rank) noexcept nogil:
    cdef Vec[int16_t] v, bins = v.all(0), beyond = v.all(rank + 1)
    cdef int part, way
    for part in range(BYTE_VALUES // v.lanes()):
        bins = bins.plus_one_if_above(beyond, v.load(window + part * v.lanes()))
    for way in range(5):
        if (32 >> way) < VECTOR_BYTES:
            bins = bins + bins.swapped(32 >> way)
    return bins.lane(0)


cdef inline uint8_t histogram_median(const int16_t* window) noexcept nogil:
    cdef int count = window[BYTE_VALUES - 1], key = key_in_histogram(window, (count - 1) >> 1)
    if count & 1 or not count:
        return key
    key += key_in_histogram(window, count >> 1)
    return (key >> 1) + (key & key >> 1 & 1)


cdef void histograms(const Span* shared_span, void* argument) noexcept nogil:
    """Run over one block, whose lanes are columns."""
    cdef Span span = shared_span[0]
    cdef Histograms job = (<const Histograms*>argument)[0]
    cdef i64 row, column, columns = span.width + job.breadth - 1
    cdef uint8_t flip = integer_flip(job.coding.kind, <uint8_t>0)
    cdef int16_t* window = job.counts + columns * BYTE_VALUES
    cdef int16_t* counts
    cdef int16_t entering, leaving = BYTE_VALUES
    cdef const char* cell
    cdef char* dst
    memset(job.counts, 0, columns * BYTE_VALUES * sizeof(int16_t))
    for column in range(columns):
        for row in range(job.height - 1):
            cell = span.src + row * span.src_row + column * span.src_step
            entering = counted_key(cell, job.marks, flip)
            move_column(job.counts + column * BYTE_VALUES, entering, leaving, NULL, NULL)
    for row in range(span.rows):
        memset(window, 0, BYTE_VALUES * sizeof(int16_t))
        dst = span.dst + row * span.dst_row
        for column in range(columns):
            counts = job.counts + column * BYTE_VALUES
            cell = span.src + row * span.src_row + column * span.src_step
            entering = counted_key(cell + (job.height - 1) * span.src_row, job.marks, flip)
            if row:
                leaving = counted_key(cell - span.src_row, job.marks, flip)
            if column < job.breadth:
                move_column(counts, entering, leaving, window, NULL)
            else:
                move_column(counts, entering, leaving, window, counts - job.breadth * BYTE_VALUES)
            if column + 1 >= job.breadth:
                dst[0] = histogram_median(window) ^ flip
                dst += span.dst_step
