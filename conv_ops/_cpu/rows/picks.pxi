# Reduce down the taps with whole vectors, and then across lanes by permuting them as a table says.

from conv_ops._cpu.items cimport F16, F32, U8, i64, size_of
from conv_ops._cpu.jobs cimport MAX, SUM, Span
from conv_ops._cpu.pick_jobs cimport Load, Picks, Rows, Step, Turns
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Memory, Real, Vec, prefetch_near, rarely

cdef enum:
    MOST_LITERAL = 5
    # Along a row is the best order for memory, unless it is too short to be worth a loop.
    LEAST_INNER_TURNS = 4

# What a loop is compiled for. ANY reads the job instead. A literal MAX drops NaN, and reports it.
cdef struct PickStyle:
    int op, kind, dst_kind
    bint paired
    # A row's taps, a step's loads, and a load's picks.
    int taps, loads, picks

# One step of some rows of some planes, as two loops.
cdef struct Box:
    const Span* span
    const Picks* job
    const Rows* rows
    const Step* step
    char* dst
    const char* src
    const Turns* outer
    const Turns* inner
    # Where prefetching has got to.
    const char* coming


cdef inline Vec[Real] read_to_pick(
    const Box* box, PickStyle style, const char* src, int second, Real flip
) noexcept nogil:
    cdef Vec[Real] v
    cdef int kind = box.job.sweep.src_kind if style.kind == ANY else style.kind
    cdef i64 size = v.lanes() * size_of(kind)
    src += second * size
    if style.kind == ANY:
        v = v.gather(src, kind, 1, v.lanes(), box.span.begin, box.span.end)
    else:
        v = v.load_as(src, kind)
    v = v ^ v.all(flip)
    return v.in_register() if style.op == MAX else v


cdef inline void prefetch_load(
    PickStyle style, const char* coming, i64 tap, const char* src, i64 ahead, i64 lanes
) noexcept nogil:
    """Pairs come from adjacent rows, which arrive soonest as one stream. Others are far apart.

    `ahead` is how far that stream moves with each step, or else how far from `src` to prefetch.
    """
    cdef i64 size = 2 * lanes * size_of(style.kind)
    if not style.paired:
        prefetch_near(src + ahead)
    elif style.kind != ANY and (not tap or tap * size < ahead):
        prefetch_near(coming + tap * size)
        if size > 64:
            prefetch_near(coming + tap * size + 64)


cdef inline Vec[Real] join_picked(
    const Box* box, PickStyle style, Vec[Real] a, Vec[Real] b, Real flip
) noexcept nogil:
    return combine(box.job.sweep.op, a, b, flip) if style.op == ANY else join(style.op, a, b, flip)


cdef inline bint pick_box(Box* box, PickStyle style, Real flip) noexcept nogil:
    """Return False if a NaN may have been dropped: products of all that is loaded show any."""
    cdef const Picks* job = box.job
    cdef Vec[Real] a, b, low, high, order, total, products, witness = a.all(0)
    cdef Vec[Real] identity = a.all((<const Real*>&job.sweep.identity)[0]) ^ a.all(flip)
    cdef Vec[Real] divisors = a.load(box.step.vectors) * a.all(<Real>box.rows.divisor)
    cdef i64 taps = box.rows.taps if style.taps == ANY else style.taps
    cdef i64 load_count = box.step.load_count if style.loads == ANY else style.loads
    cdef i64 ahead = job.stream_advance if style.paired else job.src_ahead
    cdef i64 dst_ahead = job.sweep.dst_ahead, count = box.step.count
    cdef i64 line, left, load, tap, pick, picked
    cdef bint divides = style.op != MAX and job.divides
    cdef Turns inner = Turns(box.inner.count, box.inner.dst, box.inner.src)
    cdef Turns outer = Turns(box.outer.count, box.outer.dst, box.outer.src)
    # Local copies of what is literal in size, which then stay in registers.
    cdef i64[MOST_LITERAL] few_offsets
    cdef Load[MOST_LITERAL] few_loads
    cdef Memory[MOST_LITERAL] few_orders
    cdef const i64* offsets = box.rows.offsets
    cdef const Load* loads = box.step.loads
    cdef const char* orders = box.step.vectors + VECTOR_BYTES
    cdef const char* src
    cdef const char* at
    cdef const char* coming = box.coming
    cdef char* dst
    if style.taps != ANY:
        for tap in range(style.taps):
            few_offsets[tap] = offsets[tap]
        offsets = few_offsets
    if style.loads != ANY:
        for load in range(style.loads):
            few_loads[load].src = loads[load].src
        for pick in range(style.loads * style.picks):
            a.load(orders + pick * VECTOR_BYTES).store(&few_orders[pick])
        loads = few_loads
        orders = <const char*>few_orders
    if style.op == ANY and not taps:
        load_count = 0
    for line in range(outer.count):
        dst = box.dst + line * outer.dst
        src = box.src + line * outer.src
        left = inner.count
        while left:
            total, products, picked = identity, a.all(1), 0
            for load in range(load_count):
                at = src + loads[load].src
                low = read_to_pick(box, style, at, 0, flip)
                high = read_to_pick(box, style, at, 1, flip) if style.paired else low
                products = products.plus_product(low, high)
                prefetch_load(style, coming, 0, at, ahead, a.lanes())
                for tap in range(1, taps):
                    a = read_to_pick(box, style, at + offsets[tap], 0, flip)
                    b = read_to_pick(box, style, at + offsets[tap], 1, flip) if style.paired else a
                    low = join_picked(box, style, low, a, flip)
                    high = join_picked(box, style, high, b, flip)
                    products = products.plus_product(a, b)
                    prefetch_load(style, coming, tap, at + offsets[tap], ahead, a.lanes())
                for pick in range(loads[load].picks if style.picks == ANY else style.picks):
                    order, picked = a.load(orders + picked * VECTOR_BYTES), picked + 1
                    a = low.permuted_with(high, order) if style.paired else low.permuted(order)
                    if style.op == MAX and style.loads == 1:
                        total = join_picked(box, style, total, a, flip) if pick else a
                    else:
                        total = order.if_signed(total, join_picked(box, style, total, a, flip))
            witness = witness + products
            total = total / divisors if divides else total ^ a.all(flip)
            prefetch_near(dst + dst_ahead)
            if style.dst_kind == a.kind():
                total.store_first(dst, count)
            elif style.dst_kind != ANY:
                total.store_as(dst, style.dst_kind, 1, count)
            else:
                total.scatter(dst, job.sweep.dst_kind, 1, count)
            dst += inner.dst
            src += inner.src
            coming += ahead
            left -= 1
    box.coming = coming
    return style.op != MAX or style.kind == U8 or not witness.has_nan()


cdef inline bint pick_by_shape(
    Box* box, int op, int kind, int dst_kind, Real flip
) noexcept nogil:
    """A pool's step is one load with a pick for each tap. col2im's is a load for each tap."""
    cdef Vec[Real] v
    cdef const Step* step = box.step
    cdef i64 taps = box.rows.taps, loads = step.load_count
    cdef i64 picks = step.picks if loads == 1 and (op == SUM or not step.ragged) else 0
    cdef bint own = kind == v.kind()
    if step.paired:
        if picks == 2 and taps == 2:
            return pick_box(box, PickStyle(op, kind, dst_kind, True, 2, 1, 2), flip)
        if picks == 3 and taps == 3:
            return pick_box(box, PickStyle(op, kind, dst_kind, True, 3, 1, 3), flip)
        if picks == 2 and own:
            return pick_box(box, PickStyle(op, kind, dst_kind, True, ANY, 1, 2), flip)
        if picks == 3 and own:
            return pick_box(box, PickStyle(op, kind, dst_kind, True, ANY, 1, 3), flip)
        if picks == 4 and own:
            return pick_box(box, PickStyle(op, kind, dst_kind, True, ANY, 1, 4), flip)
        if picks == 5 and own:
            return pick_box(box, PickStyle(op, kind, dst_kind, True, ANY, 1, 5), flip)
        return pick_box(box, PickStyle(op, kind, dst_kind, True, ANY, ANY, ANY), flip)
    if op == SUM and own and step.picks == 1:
        if loads == 2 and taps == 1:
            return pick_box(box, PickStyle(SUM, kind, kind, False, 1, 2, 1), flip)
        if loads == 3 and taps == 1:
            return pick_box(box, PickStyle(SUM, kind, kind, False, 1, 3, 1), flip)
        if loads == 3 and taps == 2:
            return pick_box(box, PickStyle(SUM, kind, kind, False, 2, 3, 1), flip)
        if loads == 4 and taps == 1:
            return pick_box(box, PickStyle(SUM, kind, kind, False, 1, 4, 1), flip)
        return pick_box(box, PickStyle(SUM, kind, kind, False, ANY, ANY, 1), flip)
    return pick_box(box, PickStyle(op, kind, dst_kind, False, ANY, ANY, ANY), flip)


cdef inline bint pick_by_op(Box* box, int kind, Real flip) noexcept nogil:
    if box.job.sweep.op == SUM:
        return pick_by_shape(box, SUM, kind, kind, <Real>0)
    return pick_by_shape(box, MAX, kind, kind, flip)


cdef bint pick_quickly(Box* box, Real flip) noexcept nogil:
    """Run a box whose loads lie within the source. Return False if it is still to do."""
    cdef Vec[Real] v
    cdef int op = box.job.sweep.op, kind = box.job.sweep.src_kind
    cdef bint keeps = kind == box.job.sweep.dst_kind and (op == SUM or op == MAX)
    if keeps and kind == v.kind() and not box.job.sweep.flip.bits:
        return pick_by_op(box, v.kind(), <Real>0)
    if keeps and kind == v.kind():
        return pick_by_shape(box, MAX, v.kind(), v.kind(), flip)
    if Real is double and keeps and kind == F32 and op == SUM:
        return pick_by_shape(box, SUM, F32, F32, <Real>0)
    if Real is float and keeps and kind == F16:
        return pick_by_op(box, F16, flip)
    if Real is float and keeps and kind == U8:
        return pick_by_op(box, U8, flip)
    if Real is float and op == SUM and kind == U8 and box.job.sweep.dst_kind == F32:
        return pick_by_shape(box, SUM, U8, F32, <Real>0)
    if Real is float and op == SUM and kind == U8:
        return pick_by_shape(box, SUM, U8, ANY, <Real>0)
    return False


cdef void pick_carefully(Box* box, bint in_bounds, Real flip) noexcept nogil:
    """Run any box, keeping NaN, and reading nothing outside the source array."""
    cdef Vec[Real] v
    if in_bounds and box.job.sweep.src_kind == box.job.sweep.dst_kind == v.kind():
        pick_box(box, PickStyle(ANY, v.kind(), v.kind(), True, ANY, ANY, ANY), flip)
    else:
        pick_box(box, PickStyle(ANY, ANY, ANY, True, ANY, ANY, ANY), flip)


cdef inline void pick_in_bounds(Box* box, Real flip) noexcept nogil:
    if rarely(not box.rows.taps or not pick_quickly(box, flip)):
        pick_carefully(box, True, flip)


cdef void pick_near_end(Box box, Real flip) noexcept nogil:
    """Split each line where its loads would pass the end of the source."""
    cdef Turns outer = box.outer[0], inner = box.inner[0], once = Turns(1, 0, 0), part = inner
    cdef const char* src = box.src
    cdef char* dst = box.dst
    cdef i64 line, room
    box.outer = &once
    box.inner = &part
    for line in range(outer.count):
        box.dst = dst + line * outer.dst
        box.src = src + line * outer.src
        room = box.span.end - box.src - reach_of_one(&box)
        part.count = 0 if room < 0 else min(room // max(inner.src, 1) + 1, inner.count)
        pick_in_bounds(&box, flip)
        if part.count < inner.count:
            box.dst += part.count * inner.dst
            box.src += part.count * inner.src
            part.count = inner.count - part.count
            pick_carefully(&box, False, flip)


cdef inline i64 reach_of_one(const Box* box) noexcept nogil:
    return box.rows.furthest + box.step.furthest + 2 * VECTOR_BYTES


cdef inline void pick_step(
    Box* box, char* dst, const char* src, const Turns* planes, Real flip
) noexcept nogil:
    cdef const Step* step = box.step
    cdef const Rows* rows = box.rows
    cdef i64 turn, reach = rows.src + reach_of_one(box) + (planes.count - 1) * planes.src
    reach += (rows.turns.count - 1) * rows.turns.src + (step.repeats.count - 1) * step.repeats.src
    cdef bint in_bounds = box.span.end - src >= reach
    cdef const Turns* outermost = planes
    box.inner = &step.repeats
    box.outer = &rows.turns
    if planes.count > rows.turns.count:
        outermost = box.outer
        box.outer = planes
    if step.repeats.count < LEAST_INNER_TURNS:
        box.inner = box.outer
        box.outer = &step.repeats
        if outermost.count > step.repeats.count:
            box.outer = outermost
            outermost = &step.repeats
    for turn in range(outermost.count):
        box.dst = dst + rows.dst + step.dst + turn * outermost.dst
        box.src = src + rows.src + turn * outermost.src
        if rarely(not in_bounds):
            pick_near_end(box[0], flip)
        else:
            pick_in_bounds(box, flip)


cdef void pick_as(const Span* span, const Picks* job, Real flip) noexcept nogil:
    cdef Turns planes = Turns(0, span.dst_row, span.src_row)
    cdef i64 block, plane
    cdef const char* src
    cdef char* dst
    cdef Box box
    box.span = span
    box.job = job
    for block in range(span.blocks):
        plane = 0
        while plane < span.rows:
            dst = span.dst + block * span.dst_block + plane * span.dst_row
            src = span.src + block * span.src_block + plane * span.src_row
            planes.count = min(job.planes, span.rows - plane)
            box.coming = src + job.stream_start
            box.rows = job.rows
            while box.rows != job.rows_end:
                box.step = job.steps
                while box.step != job.steps_end:
                    pick_step(&box, dst, src, &planes, flip)
                    box.step += 1
                box.rows += 1
            plane += job.planes


cdef void pick(const Span* span, void* argument) noexcept nogil:
    cdef const Picks* job = <const Picks*>argument
    cdef const void* flip = &job.sweep.flip
    if VECTOR_BYTES < 32:
        return
    if job.sweep.work == F32:
        pick_as(span, job, (<const float*>flip)[0])
    else:
        pick_as(span, job, (<const double*>flip)[0])
