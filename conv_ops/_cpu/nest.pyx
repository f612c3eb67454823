"""Fit any nest of strided loops to the three that a row kernel runs."""

from libc.stdlib cimport llabs

from .isa cimport row_kernels
from .items cimport ceil_div, repeat_list, size_of
from .jobs cimport Span

cdef enum:
    # A kernel call should cover at least this many rows, to pay for itself.
    ROWS_PER_CALL = 32
    MOST_LISTED = 64


cdef inline i64 in_items(i64 stride, i64 itemsize) noexcept nogil:
    return stride >> (itemsize // 2 - itemsize // 8)


cdef void merge_loops(Nest* nest) noexcept nogil:
    """Sort the loops so that writes go in memory order, and join those that run on."""
    cdef Loop* loops = nest.loops
    cdef Loop loop
    cdef int i, place, kept = 0
    for i in range(1, nest.depth):
        loop, place = loops[i], i
        while place and llabs(loops[place - 1].dst) < llabs(loop.dst):
            loops[place] = loops[place - 1]
            place -= 1
        loops[place] = loop
    for i in range(nest.depth):
        loop = loops[i]
        if (
            kept and loops[kept - 1].dst == loop.dst * loop.count
            and loops[kept - 1].src == loop.src * loop.count
            and loops[kept - 1].aux == loop.aux * loop.count
        ):
            kept -= 1
            loop.count *= loops[kept].count
        loops[kept] = loop
        kept += 1
    nest.depth = kept


cdef void move_inward(Nest* nest, int place, int to) noexcept nogil:
    cdef Loop loop = nest.loops[place]
    cdef int i
    for i in range(place, to):
        nest.loops[i] = nest.loops[i + 1]
    nest.loops[to] = loop


cdef void take_lanes(Nest* nest, int place, i64 dst_size, i64 src_size) noexcept nogil:
    nest.lanes = Loop(1, 1, 1, 0)
    if place >= 0:
        move_inward(nest, place, nest.depth - 1)
        nest.depth -= 1
        nest.lanes = nest.loops[nest.depth]
        nest.lanes.dst = in_items(nest.lanes.dst, dst_size)
        nest.lanes.src = in_items(nest.lanes.src, src_size)


cdef void lengthen_calls(Nest* nest) noexcept nogil:
    """Where the two loops that a kernel runs are both short, give it a longer one."""
    cdef int place, last = nest.depth - 1, longest = last - 1
    if last < 2 or nest.loops[last].count * nest.loops[last - 1].count >= ROWS_PER_CALL:
        return
    for place in range(last - 2, -1, -1):
        if nest.loops[place].count > nest.loops[longest].count < ROWS_PER_CALL // 2:
            longest = place
    move_inward(nest, longest, last - 1)


cdef double cost_per_item(Loop loop, const Sweep* job, i64 lanes) noexcept nogil:
    """Estimate the cycles that a sweep takes if `loop` is its lanes."""
    cdef i64 step = in_items(loop.src, size_of(job.src_kind)), scalar = 6 + min(loop.count, lanes)
    cdef i64 read = 1 if step == 1 else 2 if step == 2 else 6 if 0 <= step <= 4 else scalar
    cdef i64 write = 1 if loop.dst == size_of(job.dst_kind) else scalar
    return (ceil_div(loop.count, lanes) * <double>(job.taps * read + write) + 4) / loop.count


cdef void arrange(Nest* nest, const Sweep* job) noexcept nogil:
    """Choose the lanes that suit a sweep best."""
    cdef i64 dst_size = size_of(job.dst_kind), src_size = size_of(job.src_kind)
    cdef i64 lanes = in_items(row_kernels().vector_bytes, size_of(job.work))
    cdef double cost, lowest = job.taps + 5
    cdef int place, best = -1
    cdef Loop loop
    merge_loops(nest)
    for place in range(nest.depth - 1, -1, -1):
        loop = nest.loops[place]
        # Divisors follow `aux` by rows only, and a carry is read as whole vectors.
        if loop.aux or loop.dst <= 0 or loop.src < 0 or (job.carry and loop.dst != dst_size):
            continue
        if loop.dst == dst_size and loop.src == src_size and loop.count * 2 >= lanes:
            best = place
            break
        cost = cost_per_item(loop, job, lanes)
        if cost < lowest:
            best, lowest = place, cost
    take_lanes(nest, best, dst_size, src_size)
    lengthen_calls(nest)


cdef void arrange_around(Nest* nest, Loop lanes) noexcept nogil:
    """Use `lanes`, whose `dst` and `src` are in items, and which is not among the loops."""
    merge_loops(nest)
    nest.lanes = lanes
    nest.empty |= lanes.count < 1
    lengthen_calls(nest)


cdef void run_nest(const Nest* nest, RowKernel kernel, void* job) noexcept nogil:
    """Run an arranged nest."""
    cdef Loop rows = Loop(1, 0, 0, 0), blocks = rows, lanes = nest.lanes
    cdef i64[2 * MOST_DIMS] position
    cdef const Loop* loop
    cdef int place, outer = nest.depth - 2
    if nest.empty:
        return
    if nest.depth >= 1:
        rows = nest.loops[nest.depth - 1]
    if nest.depth >= 2:
        blocks = nest.loops[nest.depth - 2]
    cdef Span span = Span(
        nest.dst, nest.src, nest.aux,
        blocks.count, blocks.dst, blocks.src, blocks.aux,
        rows.count, rows.dst, rows.src, rows.aux,
        lanes.count, lanes.dst, lanes.src, lanes.aux,
        nest.begin, nest.end,
    )
    for place in range(outer):
        position[place] = 0
    while True:
        kernel(&span, job)
        for place in range(outer - 1, -1, -1):
            loop = &nest.loops[place]
            if position[place] + 1 < loop.count:
                position[place] += 1
                span.dst, span.src = span.dst + loop.dst, span.src + loop.src
                span.aux += loop.aux
                break
            span.dst -= position[place] * loop.dst
            span.src -= position[place] * loop.src
            span.aux -= position[place] * loop.aux
            position[place] = 0
        else:
            return


cdef void sweep_nest(Nest* nest, const Sweep* job) noexcept nogil:
    """Arrange a nest for a sweep, and run it."""
    arrange(nest, job)
    run_nest(nest, row_kernels().sweep, <void*>job)


cdef bint copy_by_list(Nest* nest, i64 unit) noexcept nogil:
    """Join very short lanes to the loops that follow them in the destination, if any do."""
    cdef i64[1 + MOST_LISTED] job
    cdef i64 count, depth = nest.depth
    job[0], job[1] = unit, 0
    count = repeat_list(&job[1], 1, nest.lanes.count, nest.lanes.src * unit)
    while depth > 1 and count < MOST_LISTED // 8 and nest.loops[depth - 1].dst == count * unit:
        if count * nest.loops[depth - 1].count > MOST_LISTED:
            break
        depth -= 1
        count = repeat_list(&job[1], count, nest.loops[depth].count, nest.loops[depth].src)
    if depth == nest.depth:
        return False
    nest.depth, nest.lanes.count = depth, count
    lengthen_calls(nest)
    run_nest(nest, row_kernels().copy_listed, job)
    return True


cdef void copy_nest(Nest* nest, i64 itemsize) noexcept nogil:
    """Copy items of any size. Each is moved as its largest power-of-two parts."""
    cdef i64 unit = min(itemsize & -itemsize, 8), side = in_items(16, unit)
    cdef int place, last
    add_loop(nest, in_items(itemsize, unit), unit, unit, 0)
    merge_loops(nest)
    last = nest.depth - 1
    take_lanes(nest, last if last >= 0 and nest.loops[last].dst == unit else -1, unit, unit)
    last = nest.depth - 1
    if (
        last >= 0 and 2 <= nest.lanes.count <= 4 and nest.lanes.src != 1 and nest.lanes.src >= 0
        and nest.loops[last].src == unit and nest.loops[last].dst == nest.lanes.count * unit
    ):
        nest.lanes = Loop(nest.loops[last].count, nest.lanes.count, nest.lanes.src, 0)
        nest.depth = last
        lengthen_calls(nest)
        run_nest(nest, row_kernels().interleave, &unit)
        return
    if nest.lanes.count >= side and not 1 <= nest.lanes.src <= 4:
        for place in range(nest.depth):
            if nest.loops[place].src == unit and nest.loops[place].count >= side:
                move_inward(nest, place, nest.depth - 1)
                run_nest(nest, row_kernels().transpose, &unit)
                return
    if nest.lanes.count <= (2 if nest.lanes.src == 1 else 4) and copy_by_list(nest, unit):
        return
    lengthen_calls(nest)
    run_nest(nest, row_kernels().copy, &unit)
