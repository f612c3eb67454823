# The inner loops of a sweep. They call nothing and test little, so that they stay in registers.

from libc.stdint cimport int64_t

from conv_ops._cpu.items cimport BF16, F16, F32, F64, U8, U16, i64
from conv_ops._cpu.jobs cimport KEEP, MAX, SUM, Span, Sweep
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Real, Vec, Work, prefetch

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

# How far one turn of a loop moves. `lane` is the byte offset into per-lane tables.
cdef struct Move:
    i64 turns, dst, src, aux, lane

# Two nested loops over vectors of `count` lanes.
cdef struct Lines:
    char* dst
    const char* src
    i64 aux, lane, count, dst_ahead
    Move outer, inner
    # Whether the loops apply the job's divisors, which then change between lines only.
    bint divides


cdef inline Vec[Work] read_tap(
    const Span* span, const Sweep* job, Style style, const char* src, i64 tap, i64 lane, i64 count,
    Work flip,
) noexcept nogil:
    cdef Vec[Work] v
    if style.step == ANY:
        v = v.gather(src, job.src_kind, span.src_step, count, span.begin, span.end)
    elif style.step == 1:
        v = v.load_as(src, style.kind)
    else:
        v = v.load_every(src, style.step, 0)
    if style.extra == MASKED or (style.extra == ANY and job.masks != NULL):
        v = v & v.load(job.masks[tap] + lane)
    if style.extra == REWORKED or style.extra == ANY:
        v = transformed(job, v, <Work>0)
        if Work in Real and job.weights != NULL:
            v = v * v.all(<Work>job.weights[tap])
    return v if style.op == SUM else v ^ v.all(flip)


cdef inline Vec[Work] divided(
    const Sweep* job, Vec[Work] v, Vec[Work] by, i64 lane, Work like
) noexcept nogil:
    if Work in Real:
        v = v / (by if job.lane_divisors == NULL else by * v.load(job.lane_divisors + lane))
    return v


cdef inline void write_sum(
    Style style, int op, Vec[Work] v, char* dst, i64 carry, i64 count, Work flip
) noexcept nogil:
    cdef Vec[Work] earlier
    if (style.taps == 1 or style.taps == ANY) and carry:
        earlier = v.load(dst + (0 if carry == -1 else carry))
        v = combine(op, v, earlier if style.op == SUM else earlier ^ v.all(flip), flip)
    (v if style.op == SUM else v ^ v.all(flip)).store_first(dst, count)


cdef inline const char* prefetch_lines(const char* start, i64 count) noexcept nogil:
    cdef const char* stop = start + 64 * count
    while start != stop:
        prefetch(start)
        start += 64
    return stop


cdef inline void reduce_lines(
    const Span* span, const Sweep* shared_job, const Lines* shared_lines, Style style, Work flip
) noexcept nogil:
    # Local copies, which the compiler knows that no store can change.
    cdef Sweep job = shared_job[0]
    cdef Lines lines = shared_lines[0]
    cdef Move move = lines.inner
    cdef int op = job.op if style.op == ANY else style.op
    cdef i64 taps = job.taps if style.taps == ANY else style.taps, count = lines.count
    cdef i64 line, left, tap, lane
    cdef i64[4] few_offsets
    cdef const i64* offsets = job.offsets
    cdef Vec[Work] a, b, c, d, by
    cdef char* dst
    cdef const char* src
    cdef const char* at
    cdef const char* coming = NULL
    cdef i64 fetches = 0
    if job.lookahead != NULL:
        coming = job.lookahead.next
        fetches = job.lookahead.lines
        job.lookahead.next += 64 * fetches * lines.outer.turns * move.turns
    if style.taps != ANY:
        for tap in range(style.taps):
            few_offsets[tap] = job.offsets[tap]
        offsets = few_offsets
    for line in range(lines.outer.turns):
        dst = lines.dst + line * lines.outer.dst
        src = lines.src + line * lines.outer.src
        lane, left = lines.lane + line * lines.outer.lane, move.turns
        if style.op != MAX and lines.divides:
            by = a.all(<Work>job.divisors[lines.aux + line * lines.outer.aux])
        # Four vectors share each turn of a tap loop that is not unrolled.
        while style.taps == ANY and style.step != ANY and left >= 4:
            coming = prefetch_lines(coming, 4 * fetches)
            for tap in range(4):
                prefetch(dst + tap * move.dst + lines.dst_ahead)
            at = src + offsets[0]
            a = read_tap(span, &job, style, at, 0, lane, count, flip)
            b = read_tap(span, &job, style, at + move.src, 0, lane + move.lane, count, flip)
            c = read_tap(span, &job, style, at + 2 * move.src, 0, lane + 2 * move.lane, count, flip)
            d = read_tap(span, &job, style, at + 3 * move.src, 0, lane + 3 * move.lane, count, flip)
            for tap in range(1, taps):
                at = src + offsets[tap]
                a = combine(op, a, read_tap(span, &job, style, at, tap, lane, count, flip), flip)
                b = combine(op, b, read_tap(
                    span, &job, style, at + move.src, tap, lane + move.lane, count, flip
                ), flip)
                c = combine(op, c, read_tap(
                    span, &job, style, at + 2 * move.src, tap, lane + 2 * move.lane, count, flip
                ), flip)
                d = combine(op, d, read_tap(
                    span, &job, style, at + 3 * move.src, tap, lane + 3 * move.lane, count, flip
                ), flip)
            if style.op == SUM and lines.divides:
                a = divided(&job, a, by, lane, flip)
                b = divided(&job, b, by, lane + move.lane, flip)
                c = divided(&job, c, by, lane + 2 * move.lane, flip)
                d = divided(&job, d, by, lane + 3 * move.lane, flip)
            write_sum(style, op, a, dst, job.carry, count, flip)
            write_sum(style, op, b, dst + move.dst, job.carry, count, flip)
            write_sum(style, op, c, dst + 2 * move.dst, job.carry, count, flip)
            write_sum(style, op, d, dst + 3 * move.dst, job.carry, count, flip)
            dst += 4 * move.dst
            src += 4 * move.src
            lane, left = lane + 4 * move.lane, left - 4
        while left:
            coming = prefetch_lines(coming, fetches)
            prefetch(dst + lines.dst_ahead)
            if style.op == ANY and not taps:
                a = a.all((<const Work*>&shared_job.identity)[0]) ^ a.all(flip)
            else:
                a = read_tap(span, &job, style, src + offsets[0], 0, lane, count, flip)
            for tap in range(1, taps):
                b = read_tap(span, &job, style, src + offsets[tap], tap, lane, count, flip)
                a = combine(op, a, b, flip)
            if style.op != MAX and lines.divides:
                a = divided(&job, a, by, lane, flip)
            write_sum(style, op, a, dst, job.carry, count, flip)
            dst += move.dst
            src += move.src
            lane, left = lane + move.lane, left - 1


cdef void reduce_carefully(
    const Span* span, const Sweep* job, const Lines* lines, Work flip
) noexcept nogil:
    """Run any job, reading nothing outside the source array."""
    reduce_lines(span, job, lines, Style(ANY, ANY, ANY, ANY, ANY), flip)


cdef inline void reduce_by_taps(
    const Span* span, const Sweep* job, const Lines* lines, int op, int step, Work flip
) noexcept nogil:
    cdef Vec[Work] v
    if job.taps == 2 and not job.carry:
        reduce_lines(span, job, lines, Style(op, v.kind(), step, 2, PLAIN), flip)
    elif job.taps == 3 and not job.carry:
        reduce_lines(span, job, lines, Style(op, v.kind(), step, 3, PLAIN), flip)
    elif step == 1 and job.taps == 4 and not job.carry:
        reduce_lines(span, job, lines, Style(op, v.kind(), 1, 4, PLAIN), flip)
    elif step == 1 and job.taps == 1:
        reduce_lines(span, job, lines, Style(op, v.kind(), 1, 1, PLAIN), flip)
    else:
        reduce_lines(span, job, lines, Style(op, v.kind(), step, ANY, PLAIN), flip)


cdef inline bint reduce_plainly(
    const Span* span, const Sweep* job, const Lines* lines, int op, Work flip
) noexcept nogil:
    cdef Vec[Work] v
    cdef int kind = job.src_kind
    if kind == v.kind() and span.src_step == 1:
        reduce_by_taps(span, job, lines, op, 1, flip)
    elif kind == v.kind() and span.src_step == 2:
        reduce_by_taps(span, job, lines, op, 2, flip)
    elif kind == v.kind() and span.src_step == 3:
        reduce_lines(span, job, lines, Style(op, v.kind(), 3, ANY, PLAIN), flip)
    elif kind == v.kind() and span.src_step == 4:
        reduce_lines(span, job, lines, Style(op, v.kind(), 4, ANY, PLAIN), flip)
    elif span.src_step != 1:
        return False
    elif Work is float and kind == F16:
        reduce_lines(span, job, lines, Style(op, F16, 1, ANY, PLAIN), flip)
    elif Work is float and kind == BF16:
        reduce_lines(span, job, lines, Style(op, BF16, 1, ANY, PLAIN), flip)
    elif op == SUM and kind == U8:
        reduce_lines(span, job, lines, Style(SUM, U8, 1, ANY, PLAIN), flip)
    elif op == SUM and kind == U16:
        reduce_lines(span, job, lines, Style(SUM, U16, 1, ANY, PLAIN), flip)
    elif op == SUM and Work is double and kind == F32:
        reduce_lines(span, job, lines, Style(SUM, F32, 1, ANY, PLAIN), flip)
    else:
        return False
    return True


cdef void reduce_quickly(
    const Span* span, const Sweep* job, const Lines* lines, Work flip
) noexcept nogil:
    """Run a job whose whole vectors lie within the source array, in a loop made for it."""
    cdef Vec[Work] v
    cdef bint reworked = job.transform != KEEP or job.zero_nans or job.weights != NULL
    if not reworked and job.masks == NULL:
        if job.op == MAX and reduce_plainly(span, job, lines, MAX, flip):
            return
        if Work in Real or Work is int64_t:
            if job.op == SUM and reduce_plainly(span, job, lines, SUM, flip):
                return
        if Work in Real and job.src_kind == v.kind() and span.src_step == 1 and job.op != SUM:
            reduce_lines(span, job, lines, Style(ANY, v.kind(), 1, ANY, PLAIN), flip)
            return
    elif Work in Real and job.op == SUM and span.src_step == 1:
        if not reworked and job.src_kind == v.kind():
            reduce_lines(span, job, lines, Style(SUM, v.kind(), 1, ANY, MASKED), flip)
            return
        if job.masks == NULL and job.src_kind == F32:
            reduce_lines(span, job, lines, Style(SUM, F32, 1, ANY, REWORKED), flip)
            return
        if Work is double and job.masks == NULL and job.src_kind == F64:
            reduce_lines(span, job, lines, Style(SUM, F64, 1, ANY, REWORKED), flip)
            return
    reduce_carefully(span, job, lines, flip)


cdef inline void finish_lines_as(
    const Sweep* shared_job, const Lines* shared_lines, const char* sums, int kind, i64 step,
    bint common, Work zero,
) noexcept nogil:
    cdef Sweep job = shared_job[0]
    cdef Lines lines = shared_lines[0]
    cdef i64 line, _turn, aux, lane
    cdef Vec[Work] v, by
    cdef char* dst
    for line in range(lines.outer.turns):
        dst = lines.dst + line * lines.outer.dst
        aux, lane = lines.aux + line * lines.outer.aux, lines.lane + line * lines.outer.lane
        if Work in Real and job.divisors != NULL:
            by = v.all(<Work>job.divisors[aux])
        for _turn in range(lines.inner.turns):
            v = v.load(sums)
            prefetch(dst + lines.dst_ahead)
            if Work in Real and job.divisors != NULL:
                if lines.inner.aux:
                    by, aux = v.all(<Work>job.divisors[aux]), aux + lines.inner.aux
                v = divided(&job, v, by, lane, zero)
            if Work in Real and job.root != NULL:
                v = raised(v, job.root, zero)
            if common:
                v.store_as(dst, kind, step, lines.count)
            else:
                v.scatter(dst, kind, step, lines.count)
            dst += lines.inner.dst
            sums += VECTOR_BYTES
            lane += lines.inner.lane


cdef void finish_lines(
    const Sweep* job, const Lines* lines, const char* sums, i64 step, Work zero
) noexcept nogil:
    """Divide, root and convert consecutive vectors of `sums`, into where `lines` says."""
    cdef Vec[Work] v
    cdef int kind = job.dst_kind
    if Work in Real and kind == v.kind() and step == 1:
        finish_lines_as(job, lines, sums, v.kind(), 1, True, zero)
    elif Work in Real and kind == v.kind() and step == 2:
        finish_lines_as(job, lines, sums, v.kind(), 2, True, zero)
    elif Work is float and kind == U8 and step == 1:
        finish_lines_as(job, lines, sums, U8, 1, True, zero)
    elif Work is float and kind == F16 and step == 1:
        finish_lines_as(job, lines, sums, F16, 1, True, zero)
    elif Work is double and kind == F32 and step == 1:
        finish_lines_as(job, lines, sums, F32, 1, True, zero)
    else:
        finish_lines_as(job, lines, sums, job.dst_kind, step, False, zero)
