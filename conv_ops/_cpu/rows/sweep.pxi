# The sweep: combine shifted rows, lane by lane. Pools, col2im and conversions are made of it.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from conv_ops._cpu.items cimport BF16, F16, F32, F64, I16, I32, U8, U16, i64, size_of
from conv_ops._cpu.jobs cimport KEEP, MAX, SUM, Span, Sweep
from conv_ops._cpu.rows.simd cimport Real, Vec, Work, rarely

cdef enum:
    ANY = -1

cdef enum Extra:
    PLAIN
    MASKED
    # Transforms and weights.
    REWORKED

# What a loop is compiled for. ANY reads the job instead.
cdef struct Style:
    int op, kind, step, taps, extra


cdef inline Vec[Work] read_tap(
    const Span* span, const Sweep* job, Style style, const char* src, i64 tap, i64 lane, Work flip
) noexcept nogil:
    cdef Vec[Work] v
    cdef i64 count = min(span.width, v.lanes())
    if style.step == ANY:
        v = v.gather(src, job.src_kind, span.src_step, count, span.begin, span.end)
    elif style.step == 1:
        v = v.load_as(src, style.kind)
    else:
        v = v.load_every(src, style.step)
    if style.extra == MASKED or (style.extra == ANY and job.masks != NULL):
        v = v & v.load(job.masks[tap] + lane * sizeof(Work))
    if style.extra == REWORKED or style.extra == ANY:
        v = transformed(job, v, <Work>0)
        if Work in Real and job.weights != NULL:
            v = v * v.all(<Work>job.weights[tap])
    return v if style.op == SUM else v ^ v.all(flip)


cdef inline Vec[Work] reduce_lanes(
    const Span* span, const Sweep* job, Style style, const i64* offsets,
    char* dst, const char* src, i64 lane, Work flip,
) noexcept nogil:
    cdef int op = job.op if style.op == ANY else style.op
    cdef i64 tap, taps = job.taps if style.taps == ANY else style.taps
    cdef Vec[Work] v
    if style.step == ANY:
        if taps == 0:
            return v.all((<const Work*>job.identity.bytes)[0])
        src += lane * span.src_step * size_of(job.src_kind)
    else:
        src += lane * style.step * size_of(style.kind)
    v = read_tap(span, job, style, src + offsets[0], 0, lane, flip)
    for tap in range(1, taps):
        v = combine(op, v, read_tap(span, job, style, src + offsets[tap], tap, lane, flip), flip)
    if style.taps != 2 and style.taps != 3 and job.carry:
        dst += lane * sizeof(Work) + (0 if job.carry == -1 else job.carry)
        v = combine(op, v, v.load(dst) if style.op == SUM else v.load(dst) ^ v.all(flip), flip)
    return v if style.op == SUM else v ^ v.all(flip)


cdef inline void write_lanes(
    const Span* span, const Sweep* job, Style style, bint direct, Vec[Work] v,
    char* dst, i64 lane, i64 count, Work divisor,
) noexcept nogil:
    if Work in Real and style.op != MAX and job.divisors != NULL:
        if job.lane_divisors == NULL:
            v = v / v.all(divisor)
        else:
            v = v / (v.all(divisor) * v.load(job.lane_divisors + lane * sizeof(Work)))
    if rarely(not direct):
        if Work is double and job.root != NULL:
            v = raised(v, job.root)
        dst += lane * span.dst_step * size_of(job.dst_kind)
        v.scatter(dst, job.dst_kind, span.dst_step, count)
    elif count == v.lanes():
        v.store(dst + lane * sizeof(Work))
    else:
        v.store_first(dst, count)


cdef inline void sweep_rows(
    const Span* shared_span, const Sweep* shared_job, Style style, Work flip
) noexcept nogil:
    # Local copies, which the compiler knows that no store can change.
    cdef Span span = shared_span[0]
    cdef Sweep job = shared_job[0]
    cdef i64[3] few_offsets
    cdef const i64* offsets = job.offsets
    cdef Vec[Work] v, last
    cdef i64 block, row, lane, tap, lowest = 0, highest = 0
    cdef i64 lanes = v.lanes(), count = min(span.width, lanes), last_lane = span.width - count
    cdef bint direct = job.dst_kind == v.kind() and span.dst_step == 1 and job.root == NULL
    cdef Work divisor = 1
    cdef char* dst
    cdef const char* src
    if style.taps != ANY:
        for tap in range(style.taps):
            few_offsets[tap] = job.offsets[tap]
        offsets = few_offsets
    if style.step != ANY:
        lowest = highest = offsets[0]
        for tap in range(job.taps if style.taps == ANY else style.taps):
            lowest, highest = min(lowest, offsets[tap]), max(highest, offsets[tap])
        highest += (last_lane + lanes) * style.step * size_of(style.kind)
    for block in range(span.blocks):
        dst, src = span.dst + block * span.dst_block, span.src + block * span.src_block
        for row in range(span.rows):
            if style.step != ANY and rarely(
                src > span.end - highest or (style.extra == MASKED and src < span.begin - lowest)
            ):
                sweep_one_row(shared_span, shared_job, block, row, flip)
            else:
                if Work in Real and style.op != MAX and job.divisors != NULL:
                    divisor = <Work>job.divisors[
                        span.aux + block * span.aux_block + row * span.aux_row
                    ]
                # The last vector overlaps the one before, so it must read its carry first.
                last = reduce_lanes(&span, &job, style, offsets, dst, src, last_lane, flip)
                lane = 0
                while lane < last_lane:
                    v = reduce_lanes(&span, &job, style, offsets, dst, src, lane, flip)
                    write_lanes(&span, &job, style, direct, v, dst, lane, lanes, divisor)
                    lane += lanes
                write_lanes(&span, &job, style, direct, last, dst, last_lane, count, divisor)
            dst += span.dst_row
            src += span.src_row


cdef void sweep_anything(const Span* span, const Sweep* job, Work flip) noexcept nogil:
    sweep_rows(span, job, Style(ANY, ANY, ANY, ANY, ANY), flip)


cdef void sweep_one_row(
    const Span* span, const Sweep* job, i64 block, i64 row, Work flip
) noexcept nogil:
    """Take the careful way through a row so near the array's end that a load could leave it."""
    cdef Span one = span[0]
    one.dst += block * span.dst_block + row * span.dst_row
    one.src += block * span.src_block + row * span.src_row
    one.aux += block * span.aux_block + row * span.aux_row
    one.blocks = one.rows = 1
    sweep_anything(&one, job, flip)


cdef inline void sweep_by_taps(
    const Span* span, const Sweep* job, int op, int kind, int step, Work flip
) noexcept nogil:
    if job.taps == 2 and not job.carry:
        sweep_rows(span, job, Style(op, kind, step, 2, PLAIN), flip)
    elif job.taps == 3 and not job.carry:
        sweep_rows(span, job, Style(op, kind, step, 3, PLAIN), flip)
    elif step == 1 and job.taps == 1:
        sweep_rows(span, job, Style(op, kind, 1, 1, PLAIN), flip)
    else:
        sweep_rows(span, job, Style(op, kind, step, ANY, PLAIN), flip)


cdef inline bint sweep_plain(const Span* span, const Sweep* job, int op, Work flip) noexcept nogil:
    cdef Vec[Work] v
    if job.src_kind == v.kind() and span.src_step == 1:
        sweep_by_taps(span, job, op, v.kind(), 1, flip)
    elif job.src_kind == v.kind() and span.src_step == 2:
        sweep_by_taps(span, job, op, v.kind(), 2, flip)
    elif span.src_step != 1:
        return False
    elif Work is float and job.src_kind == F16:
        sweep_rows(span, job, Style(op, F16, 1, ANY, PLAIN), flip)
    elif Work is float and job.src_kind == BF16:
        sweep_rows(span, job, Style(op, BF16, 1, ANY, PLAIN), flip)
    elif op == SUM and Work is not double and job.src_kind == U8:
        sweep_rows(span, job, Style(SUM, U8, 1, ANY, PLAIN), flip)
    elif op == SUM and Work is float and job.src_kind == U16:
        sweep_rows(span, job, Style(SUM, U16, 1, ANY, PLAIN), flip)
    elif op == SUM and Work is double and job.src_kind == F32:
        sweep_rows(span, job, Style(SUM, F32, 1, ANY, PLAIN), flip)
    else:
        return False
    return True


cdef void sweep_as(const Span* span, const Sweep* job, Work flip) noexcept nogil:
    cdef Vec[Work] v
    cdef bint reworked = job.transform != KEEP or job.zero_nans or job.weights != NULL
    if job.taps and not reworked and job.masks == NULL:
        if job.op == MAX and sweep_plain(span, job, MAX, flip):
            return
        if Work in Real or Work is int64_t:
            if job.op == SUM and sweep_plain(span, job, SUM, flip):
                return
    elif Work in Real and job.taps and job.op == SUM and span.src_step == 1:
        if not reworked and job.src_kind == v.kind():
            sweep_rows(span, job, Style(SUM, v.kind(), 1, ANY, MASKED), flip)
            return
        if job.masks == NULL and job.src_kind == F32:
            sweep_rows(span, job, Style(SUM, F32, 1, ANY, REWORKED), flip)
            return
    sweep_anything(span, job, flip)


cdef void sweep(const Span* span, void* argument) noexcept nogil:
    cdef const Sweep* job = <const Sweep*>argument
    cdef const void* flip = &job.flip
    if job.work == F32:
        sweep_as(span, job, (<const float*>flip)[0])
    elif job.work == F64:
        sweep_as(span, job, (<const double*>flip)[0])
    elif job.work == U8:
        sweep_as(span, job, (<const uint8_t*>flip)[0])
    elif job.work == I16:
        sweep_as(span, job, (<const int16_t*>flip)[0])
    elif job.work == I32:
        sweep_as(span, job, (<const int32_t*>flip)[0])
    else:
        sweep_as(span, job, (<const int64_t*>flip)[0])
