# Running sums down the columns and along each row. Integers alone may be summed so: it is exact.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from conv_ops._cpu.items cimport F32, U8, i64, size_of
from conv_ops._cpu.jobs cimport Running, Span
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Memory, Real, Vec, prefetch_near

# How to add up a vector's lanes a cell apart: shifts by 1, 2, 4 and 8 cells, then its last cell.
cdef struct LaneScan:
    Memory[4] shifts
    Memory last


cdef inline void set_source_lane(Memory* order, i64 lane, i64 source, Real like) noexcept nogil:
    if Real is float:
        (<int32_t*>order)[lane] = source
    else:
        (<int64_t*>order)[lane] = source


cdef void plan_lane_scan(LaneScan* scan, i64 channels, Real like) noexcept nogil:
    cdef i64 lane, level, lanes = VECTOR_BYTES // sizeof(Real)
    for lane in range(lanes):
        for level in range(4):
            set_source_lane(&scan.shifts[level], lane, lane - (channels << level), like)
        set_source_lane(
            &scan.last, lane, (lanes // channels - 1) * channels + lane % channels, like
        )


cdef inline void move_down(
    const Span* span, const Running* job, int kind, i64 row, bint leaves, Real zero
) noexcept nogil:
    """Add `row` to the column sums, and if one `leaves`, take away the row a window above it."""
    cdef Vec[Real] v, entering, leaving
    cdef i64 done = 0, size = size_of(kind)
    cdef i64 whole = job.columns - v.lanes(), ahead = 2 * span.src_row
    cdef bint enters = 0 <= row < job.rows
    cdef const char* new = span.src + (row * span.src_row if enters else 0)
    leaves &= 0 <= row - job.height < job.rows
    cdef const char* old = span.src + ((row - job.height) * span.src_row if leaves else 0)
    cdef Real* sums = <Real*>job.sums + job.first_column
    entering = leaving = v.all(zero)
    while done <= whole:
        prefetch_near(new + done * size + ahead)
        if enters:
            entering = v.load_as(new + done * size, kind)
        if leaves:
            leaving = v.load_as(old + done * size, kind)
        (v.load(sums + done) + (entering - leaving)).store(sums + done)
        done += v.lanes()
    if done < job.columns:
        if enters:
            entering = v.gather(
                new + done * size, kind, 1, job.columns - done, span.begin, span.end
            )
        if leaves:
            leaving = v.gather(old + done * size, kind, 1, job.columns - done, span.begin, span.end)
        v = (entering - leaving).where(v.lanes_between(0, job.columns - done), v.all(zero))
        (v.load(sums + done) + v).store(sums + done)


cdef inline Vec[Real] next_sums(
    const Real* sums, i64 behind, const LaneScan* scan, Memory* carry, Real zero
) noexcept nogil:
    cdef Vec[Real] order, v = order.load(sums) - order.load(sums - behind), earlier = v.load(carry)
    cdef int level
    for level in range(4):
        if 1 << level < v.lanes():
            order = v.load(&scan.shifts[level])
            v = order.if_signed(v, v + v.permuted(order))
    (earlier + v.permuted(v.load(&scan.last))).store(carry)
    return earlier + v


cdef inline void move_along(
    const Span* span, const Running* job, const LaneScan* shared_scan, int kind, i64 row, Real zero
) noexcept nogil:
    cdef Vec[Real] v, by
    cdef i64 step = v.lanes() - v.lanes() % job.channels, behind = job.width * job.channels
    # Start early enough to take in the first window, and so as to come to it between two steps.
    cdef i64 done = -((behind - job.channels + step - 1) // step * step)
    cdef const Real* sums = <const Real*>job.sums + behind - job.channels
    cdef char* dst = span.dst + row * span.dst_row
    cdef Memory carry
    # A copy that no store can change, and so stays in registers.
    cdef LaneScan scan = shared_scan[0]
    v.all(zero).store(&carry)
    while done < 0:
        next_sums(sums + done, behind, &scan, &carry, zero)
        done += step
    by = v.all((<const Real*>job.row_divisors)[row] * <Real>job.divisor)
    while done < span.width:
        v = next_sums(sums + done, behind, &scan, &carry, zero)
        v = v / (by * v.load(<const Real*>job.lane_divisors + done))
        if kind == ANY:
            v.scatter(
                dst + done * size_of(job.dst_kind), job.dst_kind, 1, min(span.width - done, step)
            )
        elif span.width - done >= v.lanes():
            v.store_as(dst + done * size_of(kind), kind, 1, v.lanes())
        else:
            v.store_as(dst + done * size_of(kind), kind, 1, span.width - done)
        done += step


cdef inline void run_rows(
    const Span* shared_span, const Running* shared_job, int kind, Real zero
) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef Running job = shared_job[0]
    cdef i64 _block, row, last = job.first_row + job.height - 1
    cdef LaneScan scan
    plan_lane_scan(&scan, job.channels, zero)
    for _block in range(span.blocks):
        memset(<Real*>job.sums + job.first_column, 0, job.columns * sizeof(Real))
        for row in range(max(job.first_row, 0), min(last, job.rows)):
            move_down(&span, &job, kind, row, False, zero)
        for row in range(span.rows):
            move_down(&span, &job, kind, last + row, row > 0, zero)
            if job.dst_kind == U8:
                move_along(&span, &job, &scan, U8, row, zero)
            elif job.dst_kind == F32:
                move_along(&span, &job, &scan, F32, row, zero)
            else:
                move_along(&span, &job, &scan, ANY, row, zero)
        span.dst += span.dst_block
        span.src += span.src_block


cdef void running(const Span* span, void* argument) noexcept nogil:
    cdef const Running* job = <const Running*>argument
    if job.work != F32:
        run_rows(span, job, job.src_kind, <double>0)
    elif job.src_kind == U8:
        run_rows(span, job, U8, <float>0)
    else:
        run_rows(span, job, job.src_kind, <float>0)
