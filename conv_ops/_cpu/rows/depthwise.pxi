# Depthwise convolution: weighted sums of taps, and the sums that give each tap's gradient.
# `src` is a staged buffer, so loads may pass a row's end. `aux` is a channel, and is the same in
# every row. The lanes run along the image or, with `aux_step` set, across the channels.
# Several sums run at once to hide the latency of addition; in an array they would spill.

from conv_ops._cpu.items cimport F32, i64
from conv_ops._cpu.jobs cimport Depthwise, Span
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Real, Vec, rarely

cdef enum:
    # In place of a literal step between lanes: any step, and any number of lanes.
    ANY_STEP = 0

# What a loop is compiled for, and how many of a vector's lanes are in use.
cdef struct Lanes:
    bint across
    int step
    i64 count


cdef inline Vec[Real] staged_lanes(
    const Span* span, const char* src, Lanes lanes, Real like
) noexcept nogil:
    cdef Vec[Real] v
    if lanes.step == ANY_STEP:
        return v.gather(src, v.kind(), span.src_step, lanes.count, span.begin, span.end)
    return v.load_every(src, lanes.step)


cdef inline Vec[Real] channel_lanes(const char* item, Lanes lanes, Real like) noexcept nogil:
    """Read a weight or a bias for each lane."""
    cdef Vec[Real] v
    if not lanes.across:
        return v.all((<const Real*>item)[0])
    if lanes.step == ANY_STEP:
        return v.gather(item, v.kind(), 1, lanes.count, item, item + lanes.count * sizeof(Real))
    return v.load(item)


cdef inline void put_lanes(
    const Span* span, Vec[Real] v, char* dst, Lanes lanes, Real like
) noexcept nogil:
    if rarely(span.dst_step != 1):
        v.scatter(dst, v.kind(), span.dst_step, lanes.count)
    elif lanes.count == v.lanes():
        v.store(dst)
    else:
        v.store_first(dst, lanes.count)


cdef inline void weigh_four(
    const Span* span, const Depthwise* job, Lanes lanes, i64 run, i64 channel,
    char* dst, i64 dst_apart, const char* src, i64 src_apart, Real like,
) noexcept nogil:
    """Write four vectors. Each `run` of taps is `src_apart` apart too, so it shares its loads."""
    cdef const char* weights = job.weights + channel * job.channel_stride
    cdef Vec[Real] a, b, c, d, under_a, under_b, under_c, under_d, weight
    cdef i64 _turn, tap = 0
    cdef const char* at
    a = a.all(0)
    if job.bias != NULL:
        a = channel_lanes(job.bias + channel * sizeof(Real), lanes, like)
    b = c = d = a
    while tap < job.taps:
        at = src + job.offsets[tap]
        under_b = staged_lanes(span, at, lanes, like)
        under_c = staged_lanes(span, at + src_apart, lanes, like)
        under_d = staged_lanes(span, at + 2 * src_apart, lanes, like)
        for _turn in range(run):
            under_a, under_b, under_c = under_b, under_c, under_d
            under_d = staged_lanes(span, at + 3 * src_apart, lanes, like)
            weight = channel_lanes(weights + job.weight_offsets[tap], lanes, like)
            a, b = a.plus_product(weight, under_a), b.plus_product(weight, under_b)
            c, d = c.plus_product(weight, under_c), d.plus_product(weight, under_d)
            at, tap = at + src_apart, tap + 1
    put_lanes(span, a, dst, lanes, like)
    put_lanes(span, b, dst + dst_apart, lanes, like)
    put_lanes(span, c, dst + 2 * dst_apart, lanes, like)
    put_lanes(span, d, dst + 3 * dst_apart, lanes, like)


cdef inline void weigh_rows(
    const Span* shared_span, const Depthwise* shared_job, bint across, int step, i64 run, Real like
) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef Depthwise job = shared_job[0]
    cdef Lanes lanes = Lanes(across, step, min(span.width, <i64>(VECTOR_BYTES // sizeof(Real))))
    cdef i64 dst_lane = span.dst_step * sizeof(Real), src_lane = span.src_step * sizeof(Real)
    cdef i64 block, row, lane, rows = 1, width = lanes.count, dst_apart = 0, src_apart = 0
    if span.rows >= 4:
        rows, dst_apart, src_apart = 4, span.dst_row, span.src_row
    elif not across and span.width >= 4 * lanes.count:
        width, dst_apart, src_apart = 4 * width, width * dst_lane, width * src_lane
    for block in range(span.blocks):
        row = 0
        while row < span.rows:
            # The last group of rows, and of lanes, overlaps the one before.
            row, lane = min(row, span.rows - rows), 0
            while lane < span.width:
                lane = min(lane, span.width - width)
                weigh_four(
                    &span, &job, lanes, run, span.aux + block * span.aux_block + across * lane,
                    span.dst + block * span.dst_block + row * span.dst_row + lane * dst_lane,
                    dst_apart,
                    span.src + block * span.src_block + row * span.src_row + lane * src_lane,
                    src_apart, like,
                )
                lane += width
            row += rows


cdef inline void weigh_by_run(
    const Span* span, const Depthwise* job, bint across, Real like
) noexcept nogil:
    if span.rows < 4 or job.run == 1 or job.offsets[1] != span.src_row:
        weigh_rows(span, job, across, 1, 1, like)
    elif job.run == 3:
        weigh_rows(span, job, across, 1, 3, like)
    else:
        weigh_rows(span, job, across, 1, job.run, like)


cdef void weigh_as(const Span* span, const Depthwise* job, Real like) noexcept nogil:
    if span.aux_step and span.width >= <i64>(VECTOR_BYTES // sizeof(Real)):
        weigh_by_run(span, job, True, like)
    elif not span.aux_step and span.src_step == 1:
        weigh_by_run(span, job, False, like)
    elif not span.aux_step and span.src_step == 2:
        weigh_rows(span, job, False, 2, 1, like)
    else:
        weigh_rows(span, job, span.aux_step, ANY_STEP, 1, like)


cdef void weigh(const Span* span, void* argument) noexcept nogil:
    """dst = bias + the sum over taps of weight * src."""
    cdef const Depthwise* job = <const Depthwise*>argument
    if job.kind == F32:
        weigh_as(span, job, <float>0)
    else:
        weigh_as(span, job, <double>0)


cdef inline Vec[Real] gradient_lanes(
    const Span* span, const Depthwise* job, const char* dst, Lanes lanes, Real like
) noexcept nogil:
    cdef Vec[Real] v
    if lanes.step == ANY_STEP or rarely(job.dst_end - dst < VECTOR_BYTES):
        return v.gather(dst, v.kind(), span.dst_step, lanes.count, dst, job.dst_end)
    return v.load(dst)


cdef inline void add_to_total(
    const Depthwise* job, i64 channel, i64 tap, Vec[Real] v, Lanes lanes, Real like
) noexcept nogil:
    cdef int lane, size = VECTOR_BYTES // 2
    cdef double* totals = job.totals + channel * job.channel_stride
    if tap >= job.taps:
        return
    if lanes.across:
        for lane in range(lanes.count):
            totals[job.weight_offsets[tap] + lane] += v.lane(lane)
        return
    # Lanes past a row's end hold other cells' products, which may be NaN.
    v = v.all(lanes.count).if_above(v.ramp(), v, v.all(0))
    while size >= <int>sizeof(Real):
        v, size = v + v.swapped(size), size // 2
    totals[job.weight_offsets[tap]] += v.lane(0)


cdef inline void sum_five_taps(
    const Span* span, const Depthwise* job, Lanes lanes, i64 tap, Real like
) noexcept nogil:
    """Add to the totals from a span of one channel or one vector of them, in whole vectors."""
    cdef Vec[Real] a, b, c, d, e, grad
    cdef i64 block, row, _vector, last = job.taps - 1, vectors = span.width // lanes.count
    cdef i64 to_a = job.offsets[tap], to_b = job.offsets[min(tap + 1, last)]
    cdef i64 to_c = job.offsets[min(tap + 2, last)], to_d = job.offsets[min(tap + 3, last)]
    cdef i64 to_e = job.offsets[min(tap + 4, last)]
    cdef const char* dst
    cdef const char* src
    a = b = c = d = e = grad.all(0)
    for block in range(span.blocks):
        for row in range(span.rows):
            dst = span.dst + block * span.dst_block + row * span.dst_row
            src = span.src + block * span.src_block + row * span.src_row
            for _vector in range(1 if lanes.across else vectors):
                grad = gradient_lanes(span, job, dst, lanes, like)
                a = a.plus_product(grad, staged_lanes(span, src + to_a, lanes, like))
                b = b.plus_product(grad, staged_lanes(span, src + to_b, lanes, like))
                c = c.plus_product(grad, staged_lanes(span, src + to_c, lanes, like))
                d = d.plus_product(grad, staged_lanes(span, src + to_d, lanes, like))
                e = e.plus_product(grad, staged_lanes(span, src + to_e, lanes, like))
                dst, src = dst + VECTOR_BYTES * span.dst_step, src + VECTOR_BYTES * span.src_step
    add_to_total(job, span.aux, tap, a, lanes, like)
    add_to_total(job, span.aux, tap + 1, b, lanes, like)
    add_to_total(job, span.aux, tap + 2, c, lanes, like)
    add_to_total(job, span.aux, tap + 3, d, lanes, like)
    add_to_total(job, span.aux, tap + 4, e, lanes, like)


cdef inline void sum_taps_in_parts(
    const Span* span, const Depthwise* shared_job, bint across, int step, Real like
) noexcept nogil:
    cdef Depthwise job = shared_job[0]
    cdef Span part = span[0]
    cdef i64 full = VECTOR_BYTES // sizeof(Real), block, lane, tap
    part.blocks = 1 if span.aux_block else span.blocks
    for block in range(span.blocks if span.aux_block else 1):
        lane = 0
        while lane < span.width:
            part.width, tap = span.width - lane, 0
            if part.width > full:
                part.width = full if across else part.width - part.width % full
            part.aux = span.aux + block + across * lane
            part.dst = span.dst + block * span.dst_block + lane * span.dst_step * sizeof(Real)
            part.src = span.src + block * span.src_block + lane * span.src_step * sizeof(Real)
            while tap < job.taps:
                sum_five_taps(&part, &job, Lanes(across, step, min(part.width, full)), tap, like)
                tap += 5
            lane += part.width


cdef void sum_taps_as(const Span* span, const Depthwise* job, Real like) noexcept nogil:
    if span.aux_step:
        sum_taps_in_parts(span, job, True, 1, like)
    elif span.dst_step == 1 and span.src_step == 1:
        sum_taps_in_parts(span, job, False, 1, like)
    elif span.dst_step == 1 and span.src_step == 2:
        sum_taps_in_parts(span, job, False, 2, like)
    else:
        sum_taps_in_parts(span, job, False, ANY_STEP, like)


cdef void sum_taps(const Span* span, void* argument) noexcept nogil:
    """Each tap's total += the sum of dst * src. Here `dst` is only read."""
    cdef const Depthwise* job = <const Depthwise*>argument
    if job.kind == F32:
        sum_taps_as(span, job, <float>0)
    else:
        sum_taps_as(span, job, <double>0)
