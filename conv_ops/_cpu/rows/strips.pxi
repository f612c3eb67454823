# Small square windows in one pass. Going down a strip one vector wide, each row is reduced once,
# and the last few row results stay in registers.

from libc.stdint cimport int16_t, int32_t, uint8_t, uint64_t

from conv_ops._cpu.items cimport F32, F64, I16, U8, ceil_div, clamp, i64
from conv_ops._cpu.jobs cimport MAX, MOST_STRIP_TAPS, SUM, Span, Strips
from conv_ops._cpu.rows.simd cimport MASKED_STORES, VECTOR_BYTES, Memory, Real, Vec, prefetch

ctypedef fused StripWork:
    uint8_t
    int16_t
    int32_t
    float
    double


cdef inline Vec[StripWork] join(
    int op, Vec[StripWork] a, Vec[StripWork] b, StripWork like
) noexcept nogil:
    return a + b if op == SUM else b.larger(a)


cdef inline Vec[StripWork] reduce_row(
    const char* src, i64 pitch, const uint64_t* on_data, int op, int kernel, int stride,
    Vec[StripWork] identity, Memory* witness, StripWork flip,
) noexcept nogil:
    """The plain maximum drops NaN, so each cell is also added to `witness`, which keeps it."""
    cdef Vec[StripWork] v, total, cells
    cdef int tap
    for tap in range(kernel):
        # Taps a stride apart are the same loads, which the compiler shares.
        v = v.load_every(src + tap // stride * stride * pitch, stride, tap % stride)
        v = (v if op == SUM else v ^ v.all(flip)).where(on_data[tap], identity)
        total = join(op, total, v, flip) if tap else v
        if tap < stride or tap >= kernel - stride:
            cells = cells + v if tap else v
    if StripWork in Real and op == MAX:
        (v.load(witness) + cells).store(witness)
    return total


cdef inline void reduce_strips(
    const Span* shared_span, Strips* shared_job, int op, int kernel, int stride,
    bint dilated, StripWork flip,
) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef Strips job = shared_job[0]
    cdef Vec[StripWork] a, b, c, d, e, f, g, total, lane_divisors
    cdef Vec[StripWork] identity = a.all((<const StripWork*>&shared_job.identity)[0]) ^ a.all(flip)
    cdef i64 lanes = a.lanes(), pitch = (job.dilation if dilated else 1) * sizeof(StripWork)
    cdef Memory witness
    a.all(0).store(&witness)
    cdef i64 block, row, lane = 0, count, column, tap, y
    cdef uint64_t[MOST_STRIP_TAPS] on_data
    cdef char* dst
    cdef const char* src
    while lane < span.width:
        if not MASKED_STORES:
            lane = max(min(lane, span.width - lanes), 0)
        count = min(span.width - lane, lanes)
        for tap in range(kernel):
            column = job.first_column + lane * stride + tap * job.dilation
            on_data[tap] = a.lanes_between(
                clamp(ceil_div(-column, stride), 0, lanes),
                clamp(ceil_div(job.columns - column, stride), 0, lanes),
            )
        if op == SUM and job.row_divisors != NULL:
            lane_divisors = a.load(job.lane_divisors + lane * sizeof(StripWork))
            lane_divisors = lane_divisors * a.all(<StripWork>job.divisor)
        for block in range(span.blocks):
            dst = span.dst + block * span.dst_block + lane * sizeof(StripWork)
            src = span.src + block * span.src_block + job.first_row * span.src_row
            src += (job.first_column + lane * stride) * <i64>sizeof(StripWork)
            y = job.first_row
            a = b = c = d = e = f = identity
            for tap in range(kernel - stride):
                f, e, d, c, b, a = e, d, c, b, a, identity
                if <uint64_t>y < <uint64_t>job.rows:
                    a = reduce_row(
                        src, pitch, on_data, op, kernel, stride, identity, &witness, flip
                    )
                src += span.src_row
                y += 1
            for row in range(span.rows):
                if job.src_ahead:
                    for tap in range(stride * stride):
                        prefetch(
                            src + job.src_ahead + tap // stride * span.src_row
                            + tap % stride * VECTOR_BYTES
                        )
                    prefetch(dst + job.dst_ahead)
                for tap in range(stride):
                    g, f, e, d, c, b, a = f, e, d, c, b, a, identity
                    if <uint64_t>y < <uint64_t>job.rows:
                        a = reduce_row(
                            src, pitch, on_data, op, kernel, stride, identity, &witness, flip
                        )
                    src += span.src_row
                    y += 1
                # The newest row joins last, since the others are ready long before it.
                total = join(op, b, c, flip) if kernel > 2 else b
                total = join(op, total, d, flip) if kernel > 3 else total
                total = join(op, total, e, flip) if kernel > 4 else total
                total = join(op, join(op, total, f, flip), g, flip) if kernel > 6 else total
                total = join(op, a, total, flip)
                if op != SUM:
                    total = total ^ a.all(flip)
                elif StripWork in Real and job.row_divisors != NULL:
                    total = (
                        total / (lane_divisors * a.all((<const StripWork*>job.row_divisors)[row]))
                    )
                total.store_first(dst, count)
                dst += span.dst_row
        lane += lanes
    if StripWork in Real and op == MAX:
        shared_job.saw_nan = a.load(&witness).if_nan(a.all(-1), a.all(0)).any_negative()


cdef inline void strips_by_shape(
    const Span* span, Strips* job, int op, StripWork flip
) noexcept nogil:
    if job.dilation > 1:
        strips_by_kernel(span, job, op, 1, True, flip)
    elif job.stride == 1:
        strips_by_kernel(span, job, op, 1, False, flip)
    elif job.stride == 2:
        strips_by_kernel(span, job, op, 2, False, flip)
    elif job.stride == 3:
        reduce_strips(span, job, op, 3, 3, False, flip)
    else:
        reduce_strips(span, job, op, 4, 4, False, flip)


cdef inline void strips_by_kernel(
    const Span* span, Strips* job, int op, int stride, bint dilated, StripWork flip
) noexcept nogil:
    if job.kernel == 2:
        reduce_strips(span, job, op, 2, stride, dilated, flip)
    elif job.kernel == 3:
        reduce_strips(span, job, op, 3, stride, dilated, flip)
    elif job.kernel == 4:
        reduce_strips(span, job, op, 4, stride, dilated, flip)
    elif job.kernel == 5:
        reduce_strips(span, job, op, 5, stride, dilated, flip)
    else:
        reduce_strips(span, job, op, 7, stride, dilated, flip)


cdef void strips_as(const Span* span, Strips* job, StripWork flip) noexcept nogil:
    if StripWork in Real and job.op == SUM:
        strips_by_shape(span, job, SUM, <StripWork>0)
    else:
        strips_by_shape(span, job, MAX, flip)


cdef void strips(const Span* span, void* argument) noexcept nogil:
    cdef Strips* job = <Strips*>argument
    cdef const void* flip = &job.flip
    if job.work == F32:
        strips_as(span, job, (<const float*>flip)[0])
    elif job.work == F64:
        strips_as(span, job, (<const double*>flip)[0])
    elif job.work == U8:
        strips_as(span, job, (<const uint8_t*>flip)[0])
    elif job.work == I16:
        strips_as(span, job, (<const int16_t*>flip)[0])
    else:
        strips_as(span, job, (<const int32_t*>flip)[0])
