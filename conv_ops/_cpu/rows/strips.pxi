# Small square windows in one pass. Going down a strip one vector wide, each row is reduced once,
# and the last few row results stay in registers.

from libc.stdint cimport int16_t, int32_t, uint8_t, uint64_t

from conv_ops._cpu.items cimport F32, F64, I16, U8, ceil_div, clamp, i64
from conv_ops._cpu.jobs cimport MAX, MOST_STRIP_TAPS, SUM, Span, Strips
from conv_ops._cpu.rows.simd cimport (
    MASKED_STORES, VECTOR_BYTES, Memory, Real, Vec, prefetch_near, usually,
)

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


# What a loop is compiled for. Only a strip that meets an end of the rows is `masked`.
cdef struct StripStyle:
    int op, kernel, stride
    bint masked

# Where a strip has got to.
cdef struct Strip:
    char* dst
    const char* src
    i64 count, pitch
    Memory identity, witness, divisors


cdef inline Vec[StripWork] next_row(
    const Span* span, Strip* strip, const uint64_t* on_data, StripStyle style, bint exists,
    StripWork flip
) noexcept nogil:
    """The plain maximum drops NaN, so the cells also go into a witness, which keeps it."""
    cdef Vec[StripWork] v, cells, identity = v.load(&strip.identity), total = identity
    cdef int tap, stride = style.stride
    if usually(exists):
        for tap in range(style.kernel):
            # Taps a stride apart are the same loads, which the compiler shares.
            v = v.load_every(strip.src + tap // stride * stride * strip.pitch, stride, tap % stride)
            if tap == 0 or tap == style.kernel - 1:
                v = v.in_register()
            if tap < stride or style.kernel - stride <= tap < style.kernel - 1:
                cells = cells + v if tap else v
            if StripWork in Real and style.op == MAX and tap == style.kernel - 1:
                v.load(&strip.witness).plus_product(cells, v).store(&strip.witness)
            v = v ^ v.all(flip)
            if tap:
                v = join(style.op, total, v, flip)
            total = v.where(on_data[tap], total) if style.masked else v
    strip.src += span.src_row
    return total


cdef inline void reduce_strip(
    const Span* span, const Strips* job, Strip* strip, const uint64_t* on_data, StripStyle style,
    StripWork flip
) noexcept nogil:
    cdef Vec[StripWork] a, b, c, d, e, f, g, total
    cdef int op = style.op, kernel = style.kernel, stride = style.stride, tap
    cdef i64 row, y = job.first_row
    cdef bint exists
    a = b = c = d = e = f = a.load(&strip.identity)
    for tap in range(kernel - stride):
        f, e, d, c, b = e, d, c, b, a
        a, y = next_row(span, strip, on_data, style, <uint64_t>y < <uint64_t>job.rows, flip), y + 1
    for row in range(span.rows):
        for tap in range(stride * stride):
            prefetch_near(
                strip.src + job.src_ahead + tap // stride * span.src_row
                + tap % stride * VECTOR_BYTES
            )
        # At stride 1 the two are alike, and a register is saved.
        prefetch_near(strip.dst + (job.src_ahead if stride == 1 else job.dst_ahead))
        for tap in range(stride):
            g, f, e, d, c, b = f, e, d, c, b, a
            exists, y = <uint64_t>y < <uint64_t>job.rows, y + 1
            a = next_row(span, strip, on_data, style, exists, flip)
        # The newest row joins last, since the others are ready long before it.
        total = join(op, b, c, flip) if kernel > 2 else b
        total = join(op, total, d, flip) if kernel > 3 else total
        total = join(op, total, e, flip) if kernel > 4 else total
        total = join(op, join(op, total, f, flip), g, flip) if kernel > 6 else total
        total = join(op, a, total, flip) ^ a.all(flip)
        if StripWork in Real and op == SUM and job.row_divisors != NULL:
            total = total / (
                a.load(&strip.divisors) * a.all((<const StripWork*>job.row_divisors)[row])
            )
        if style.masked:
            total.store_first(strip.dst, strip.count)
        else:
            total.store(strip.dst)
        strip.dst += span.dst_row


cdef bint holds_nan(const Span* span, const Strips* job, Real like) noexcept nogil:
    """A witness also turns NaN on huge values, and on what lies around the source."""
    cdef Vec[Real] v
    cdef const Real* items
    cdef i64 block, row, done
    for block in range(span.blocks):
        for row in range(job.rows):
            items = <const Real*>(span.src + block * span.src_block + row * span.src_row)
            done = 0
            while done < job.columns:
                v = v.load_first(<const char*>(items + done), min(job.columns - done, v.lanes()))
                if v.has_nan():
                    return True
                done += v.lanes()
    return False


cdef inline void reduce_strips(
    const Span* shared_span, Strips* shared_job, int op, int kernel, int stride,
    StripWork flip,
) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef Strips job = shared_job[0]
    cdef StripStyle masked = StripStyle(op, kernel, stride, True), unmasked = masked
    cdef Vec[StripWork] v
    cdef i64 block, first = 0, lane = 0, column
    cdef i64 tap, lanes = v.lanes(), dilation = job.dilation if stride == 1 else 1
    cdef uint64_t[MOST_STRIP_TAPS] on_data
    cdef Strip strip
    cdef bint inside
    unmasked.masked = False
    strip.pitch = dilation * sizeof(StripWork)
    (v.all((<const StripWork*>&shared_job.identity)[0]) ^ v.all(flip)).store(&strip.identity)
    v.all(0).store(&strip.witness)
    while first < span.blocks:
        if not MASKED_STORES:
            lane = max(min(lane, span.width - lanes), 0)
        strip.count, column = min(span.width - lane, lanes), job.first_column + lane * stride
        inside = stride == 1 and strip.count == lanes and (
            0 <= column <= job.columns - lanes - (kernel - 1) * dilation
        )
        for tap in range(kernel):
            on_data[tap] = 0 if inside else v.lanes_between(
                clamp(ceil_div(-column - tap * dilation, stride), 0, lanes),
                clamp(ceil_div(job.columns - column - tap * dilation, stride), 0, lanes),
            )
        if op == SUM and job.row_divisors != NULL:
            v = v.load(job.lane_divisors + lane * sizeof(StripWork))
            # What lies past the table may be subnormal, and so slow to multiply.
            v = v.where(v.lanes_between(0, strip.count), v.all(1))
            (v * v.all(<StripWork>job.divisor)).store(&strip.divisors)
        for block in range(first, min(first + job.blocks, span.blocks)):
            strip.dst = span.dst + block * span.dst_block + lane * sizeof(StripWork)
            strip.src = span.src + block * span.src_block + job.first_row * span.src_row
            strip.src += column * <i64>sizeof(StripWork)
            if inside:
                reduce_strip(&span, &job, &strip, on_data, unmasked, flip)
            else:
                reduce_strip(&span, &job, &strip, on_data, masked, flip)
        lane += lanes
        if lane >= span.width:
            lane, first = 0, first + job.blocks
    if StripWork in Real and op == MAX:
        shared_job.saw_nan = v.load(&strip.witness).has_nan() and holds_nan(
            shared_span, shared_job, flip
        )


cdef inline void strips_by_shape(
    const Span* span, Strips* job, int op, StripWork flip
) noexcept nogil:
    if job.stride == 1:
        strips_by_kernel(span, job, op, 1, flip)
    elif job.stride == 2:
        strips_by_kernel(span, job, op, 2, flip)
    elif job.stride == 3:
        reduce_strips(span, job, op, 3, 3, flip)
    else:
        reduce_strips(span, job, op, 4, 4, flip)


cdef inline void strips_by_kernel(
    const Span* span, Strips* job, int op, int stride, StripWork flip
) noexcept nogil:
    if job.kernel == 2:
        reduce_strips(span, job, op, 2, stride, flip)
    elif job.kernel == 3:
        reduce_strips(span, job, op, 3, stride, flip)
    elif job.kernel == 4:
        reduce_strips(span, job, op, 4, stride, flip)
    elif job.kernel == 5:
        reduce_strips(span, job, op, 5, stride, flip)
    else:
        reduce_strips(span, job, op, 7, stride, flip)


cdef void strips_as(const Span* span, Strips* job, StripWork flip) noexcept nogil:
    if StripWork in Real and job.op == SUM:
        strips_by_shape(span, job, SUM, <StripWork>0)
    elif StripWork is float and job.stride == 1 and not job.flip.bits:
        strips_by_kernel(span, job, MAX, 1, <StripWork>0)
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
