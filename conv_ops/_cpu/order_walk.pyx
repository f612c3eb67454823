"""Medians and modes of large windows, one at a time. The problem's channels are last.

Windows that overlap slide a tally along one axis, over the ranks of a tile's cells. Others are
each copied out and counted. Either way only cells of data are visited, however large the kernel.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from .isa cimport row_kernels
from .items cimport ceil_div, clamp, floor_div, gcd, is_real, size_of
from .jobs cimport SLACK, Span, Sweep
from .key_arrays cimport extent_of, find_commonest, find_middles, sort_keys
from .nest cimport Nest, add_loop, arrange, copy_nest, nest_over, run_nest
from .order_jobs cimport Encode, Key, highest_key, rank_room
from .parallel cimport Workload, reserve, run_tasks
from .problem cimport (
    MOST_AXES, Axis, Range, Taps, cells_under, data_taps, most_taps, reach_of, span_of,
)
from .reducers cimport sum_sweep
from .tally cimport GROUP_IDS, Slabs, Tally, commonest_id, id_of_rank, tally_slabs
from .tiling cimport (
    BATCH, CHANNEL, MOST_DIMS, SPATIAL, Block, Tiling, advance, array_view, dense_view,
    fit_shared_tiles, image_order, offset_of, start_tiling, tile_at, view_at, volume, whole,
)

cdef enum:
    TILE_WINDOWS = 1024
    # Past this, tiles shrink so that a call can be interrupted.
    MOST_TILE_CYCLES = 300_000_000

cdef struct Plan:
    const Problem* problem
    View image, mask, result
    Tiling tiling
    # The axis to slide along, or -1, and the cycles that a window then takes.
    int axis
    double cycles
    # Offsets in the scratch. A tile's answers are pairs of keys, whose mean is the result.
    i64 lows, highs, room, keys, spare, marks, places, ids, counts, groups, offsets

# Part of one plane. Along each axis it has `taps`, which are `steps` cells apart.
cdef struct Box:
    Taps[MOST_AXES] taps
    i64[MOST_AXES] steps
    i64 cells


cdef bint encode_keys(const Problem* problem, char* items, i64 count) noexcept nogil:
    """Turn items into keys, and return whether any is NaN."""
    cdef Encode job = Encode(coding_of(problem), False)
    cdef Span span
    span.dst, span.width = items, count
    row_kernels().encode(&span, &job)
    return job.found_nan


cdef void rank_windows(
    Rank* job, const View* result, const View* keys, const i64* counts, int dims
) noexcept nogil:
    cdef Sweep likeness = sum_sweep(job.coding.kind)
    cdef Nest nest
    nest_over(&nest, result, keys, counts, dims, -1)
    arrange(&nest, &likeness)
    run_nest(&nest, row_kernels().rank, job)


cdef void copy_box(
    const View* src, const i64* plane, const Box* box, int rank, char* dst, i64 size
) noexcept nogil:
    cdef i64 stride, pitch = size
    cdef Nest nest
    cdef int axis
    nest.dst, nest.src = dst, src.data + offset_of(src, plane, SPATIAL)
    nest.begin, nest.end, nest.aux, nest.depth, nest.empty = src.begin, src.end, 0, 0, False
    for axis in range(rank - 1, -1, -1):
        stride = src.strides[SPATIAL + axis]
        nest.src += box.taps[axis].first * stride
        if box.taps[axis].count > 1:
            add_loop(&nest, box.taps[axis].count, pitch, box.steps[axis] * stride, 0)
        pitch *= box.taps[axis].count
    copy_nest(&nest, size)


cdef i64 collect(
    const Plan* plan, char* scratch, const i64* plane, const Box* box, Key* keys, uint32_t* places
) noexcept nogil:
    """Copy out the keys that count, with their places in the box, and return how many.

    With no `places` the box is one window, so that after a NaN no key counts.
    """
    cdef const Problem* problem = plan.problem
    cdef char* marks = scratch + plan.marks if plan.mask.data != NULL else NULL
    cdef i64 i, kept = 0
    cdef bint counts
    copy_box(&plan.image, plane, box, problem.rank, <char*>keys, sizeof(Key))
    cdef bint has_nan = encode_keys(problem, <char*>keys, box.cells)
    if marks != NULL:
        copy_box(&plan.mask, plane, box, problem.rank, marks, 1)
    elif not has_nan and places == NULL:
        return box.cells
    for i in range(box.cells):
        counts = marks == NULL or not marks[i]
        if has_nan and counts and keys[i] == highest_key(keys[i]):
            if places == NULL and not problem.omit_nan:
                return 0
            counts = not problem.omit_nan
        keys[kept] = keys[i]
        if places != NULL:
            places[kept] = i
        kept += counts
    return kept


cdef inline void give_no_answer(const Plan* plan, Key* low, Key* high) noexcept nogil:
    low[0] = high[0] = highest_key(low[0]) if is_real(plan.problem.kind) else 0


cdef void settle_window(
    const Plan* plan, char* scratch, const i64* at, Key* low, Key* high
) noexcept nogil:
    cdef const Problem* problem = plan.problem
    cdef Key* keys = <Key*>(scratch + plan.keys)
    cdef Box box
    cdef int axis
    box.cells = 1
    for axis in range(problem.rank):
        box.taps[axis] = data_taps(&problem.axes[axis], at[SPATIAL + axis])
        box.steps[axis] = problem.axes[axis].dilation
        box.cells *= box.taps[axis].count
    cdef i64 count = collect(plan, scratch, at, &box, keys, <uint32_t*>NULL) if box.cells else 0
    if not count:
        give_no_answer(plan, low, high)
    elif problem.reducer == REDUCE_MODE:
        low[0] = high[0] = find_commonest(keys, <Key*>(scratch + plan.spare), count)
    else:
        find_middles(keys, count, low, high)


cdef Tally rank_cells(
    const Plan* plan, char* scratch, const i64* plane, const Box* box, Key* keys
) noexcept nogil:
    """Give each cell of a box its id, and return an empty tally. Id i has key `keys[i - 1]`."""
    cdef uint32_t* places = <uint32_t*>(scratch + plan.places)
    cdef uint32_t* ids = <uint32_t*>(scratch + plan.ids)
    cdef i64 i, last = 0, count = collect(plan, scratch, plane, box, keys, places)
    cdef Key key
    sort_keys(keys, <Key*>(scratch + plan.spare), places, ids, count, extent_of(keys, count))
    memset(ids, 0, box.cells * sizeof(uint32_t))
    key = keys[0]
    for i in range(count):
        last, key = last + (keys[i] != key), keys[i]
        keys[last], ids[places[i]] = key, last + 1
    cdef Tally tally = Tally(
        0, last + 2, <int32_t*>(scratch + plan.counts), <int32_t*>(scratch + plan.groups), 0, 0, 0
    )
    memset(tally.counts, 0, (tally.ids + GROUP_IDS) * sizeof(int32_t))
    memset(tally.groups, 0, (tally.ids // GROUP_IDS + 1) * sizeof(int32_t))
    return tally


cdef Slabs list_slab(
    const Plan* plan, char* scratch, const Box* box, const i64* at, i64* stride_along
) noexcept nogil:
    """List the cells that window `at` has at one position along the sliding axis."""
    cdef i64* offsets = <i64*>(scratch + plan.offsets)
    cdef Slabs slabs = Slabs(<const uint32_t*>(scratch + plan.ids), offsets, 1, 0)
    cdef i64 tap, inner, stride = 1
    cdef const Axis* axis
    cdef int number
    cdef Taps taps
    offsets[0] = 0
    for number in range(plan.problem.rank - 1, -1, -1):
        axis = &plan.problem.axes[number]
        if number == plan.axis:
            stride_along[0], slabs.pitch = stride, stride * min(axis.dilation, axis.size)
        else:
            taps = data_taps(axis, at[SPATIAL + number])
            slabs.ids += (taps.first - box.taps[number].first) * stride
            for tap in range(1, taps.count):
                for inner in range(slabs.cells):
                    offsets[tap * slabs.cells + inner] = (
                        offsets[inner] + tap * axis.dilation * stride
                    )
            slabs.cells *= taps.count
        stride *= box.taps[number].count
    return slabs


cdef inline void slide_line(
    const Plan* plan, Tally* tally, const Slabs* slabs, i64 origin, i64 stride, Range windows,
    bint is_mode, Key* keys, Key* lows, i64 pitch,
) noexcept nogil:
    """Answer a line of windows, each `pitch` keys after the last. `origin` is the first cell."""
    cdef Axis axis = plan.problem.axes[plan.axis]
    cdef i64 skip = axis.dilation // gcd(axis.stride, axis.dilation)
    cdef i64 phase, window, gone, count, skipped, last = tally.ids - 1
    cdef bint may_have_nan = is_real(plan.problem.kind) and keys[last - 1] == highest_key(keys[0])
    cdef Taps held, taps
    cdef Key* low
    cdef Key* high
    # Windows `skip` apart have their taps on one grid.
    for phase in range(min(skip, windows.stop - windows.start)):
        window, held, tally.best = windows.start + phase, Taps(origin, 0), 0
        while window < windows.stop:
            taps = data_taps(&axis, window)
            gone = clamp(floor_div(taps.first - held.first, axis.dilation), 0, held.count)
            tally_slabs(tally, slabs, (held.first - origin) * stride, gone, -1, is_mode)
            count, held = held.count - gone, taps
            tally_slabs(
                tally, slabs, (taps.first - origin) * stride + count * slabs.pitch,
                taps.count - count, 1, is_mode,
            )
            low = lows + (window - windows.start) * pitch
            high = <Key*>(<char*>low + (plan.highs - plan.lows))
            skipped = tally.counts[0]
            count = tally.cells - skipped
            if not count or (may_have_nan and tally.counts[last]):
                give_no_answer(plan, low, high)
            elif is_mode:
                low[0] = high[0] = keys[
                    commonest_id(tally, slabs, (held.first - origin) * stride, held.count) - 1
                ]
            else:
                low[0] = high[0] = keys[id_of_rank(tally, skipped + (count >> 1)) - 1]
                if not count & 1:
                    low[0] = keys[id_of_rank(tally, skipped + (count >> 1) - 1) - 1]
            window += skip
        tally_slabs(tally, slabs, (held.first - origin) * stride, held.count, -1, is_mode)


cdef void slide_plane(
    const Plan* plan, char* scratch, const Block* tile, const i64* plane, const View* lows,
    Key* keys,
) noexcept nogil:
    cdef const Problem* problem = plan.problem
    cdef int axis, dim = SPATIAL + plan.axis, dims = SPATIAL + problem.rank
    cdef Range under, windows = Range(tile.start[dim], tile.start[dim] + tile.count[dim])
    cdef i64 stride = 0, pitch = lows.strides[dim] // sizeof(Key), origin
    cdef Block lines = tile[0], at = tile[0]
    cdef Slabs slabs
    cdef Key* low
    cdef Box box
    box.cells = 1
    for axis in range(problem.rank):
        under = cells_under(
            &problem.axes[axis], tile.start[SPATIAL + axis], tile.count[SPATIAL + axis]
        )
        box.taps[axis], box.steps[axis] = Taps(under.start, under.stop - under.start), 1
        box.cells *= box.taps[axis].count
    cdef Tally tally = rank_cells(plan, scratch, plane, &box, keys)
    at.start[BATCH], at.start[CHANNEL], lines.count[dim] = plane[BATCH], plane[CHANNEL], 1
    origin = box.taps[plan.axis].first
    while True:
        slabs = list_slab(plan, scratch, &box, at.start, &stride)
        low = <Key*>(lows.data + offset_of(lows, at.start, dims))
        if problem.reducer == REDUCE_MODE:
            slide_line(plan, &tally, &slabs, origin, stride, windows, True, keys, low, pitch)
        else:
            slide_line(plan, &tally, &slabs, origin, stride, windows, False, keys, low, pitch)
        if not advance(at.start, &lines, SPATIAL, dims):
            return


cdef void answer_tile(
    const Plan* plan, char* scratch, const Block* tile, View lows, Key like
) noexcept nogil:
    cdef int dims = plan.tiling.order.dims
    cdef Block at = tile[0]
    cdef char* low
    lows.data -= offset_of(&lows, tile.start, dims)
    while True:
        if plan.axis >= 0:
            slide_plane(plan, scratch, tile, at.start, &lows, <Key*>(scratch + plan.keys))
        else:
            low = lows.data + offset_of(&lows, at.start, dims)
            settle_window(plan, scratch, at.start, <Key*>low, <Key*>(low + plan.highs - plan.lows))
        if not advance(at.start, tile, BATCH, SPATIAL if plan.axis >= 0 else dims):
            return


cdef void walk_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef i64 size = size_of(plan.problem.kind)
    cdef Block tile = tile_at(&plan.tiling, index)
    cdef View lows = dense_view(scratch + plan.lows, &plan.tiling.order, tile.count, size)
    cdef View result = view_at(&plan.result, tile.start, plan.tiling.order.dims)
    cdef i64[2] offsets
    if size == 1:
        answer_tile(plan, scratch, &tile, lows, <uint8_t>0)
    elif size == 2:
        answer_tile(plan, scratch, &tile, lows, <int16_t>0)
    elif size == 4:
        answer_tile(plan, scratch, &tile, lows, <int32_t>0)
    else:
        answer_tile(plan, scratch, &tile, lows, <int64_t>0)
    offsets[0], offsets[1], lows.end = 0, plan.highs - plan.lows, scratch + plan.room
    cdef Rank job = Rank(
        coding_of(plan.problem), False, False, 2, &offsets[0], 0, True, scratch + plan.room
    )
    rank_windows(&job, &result, &lows, tile.count, plan.tiling.order.dims)


cdef double sliding_cycles(const Problem* problem, int along, i64* counts) noexcept nogil:
    """Choose how many windows a tile has on each axis, and estimate the cycles for one of them."""
    cdef double cells, updates, windows, cycles
    cdef i64 breadth = 32, overlap, taps
    cdef const Axis* axis
    cdef int number
    while True:
        cells = updates = windows = 1
        for number in range(problem.rank):
            axis = &problem.axes[number]
            taps, overlap = most_taps(axis), ceil_div(min(span_of(axis), axis.size), axis.stride)
            if number == along:
                counts[number] = min(max(4 * overlap, 128), axis.windows)
                updates *= min(
                    <double>taps * counts[number],
                    <double>min(reach_of(axis, counts[number]), axis.size)
                    * min(axis.stride, axis.dilation),
                )
            else:
                counts[number] = min(
                    overlap, breadth * min(axis.dilation, axis.windows), axis.windows
                )
                updates *= <double>taps * counts[number]
            cells *= min(reach_of(axis, counts[number]), axis.size)
            windows *= counts[number]
        cycles = 500 + 100 * windows + 5 * updates + (8 + 4 * min(size_of(problem.kind), 5)) * cells
        if breadth == 1 or 5 * updates < MOST_TILE_CYCLES:
            return cycles / windows if cells < 2.0 ** 30 else INFINITY
        breadth //= 2


cdef void choose_method(Plan* plan, const Problem* problem) noexcept nogil:
    cdef i64[MOST_AXES] counts
    cdef double cycles, taps = 1
    cdef int axis
    for axis in range(problem.rank):
        taps *= most_taps(&problem.axes[axis])
    plan.problem, plan.axis = problem, -1
    cycles = 3 + 3 * size_of(problem.kind) if problem.reducer == REDUCE_MODE else 8
    plan.cycles = 500 + taps * cycles
    for axis in range(problem.rank):
        cycles = sliding_cycles(problem, axis, counts)
        if cycles <= plan.cycles:
            plan.axis, plan.cycles = axis, cycles


cdef double walking_cycles(const Problem* problem) noexcept nogil:
    """Estimate the cycles per window."""
    cdef Plan plan
    choose_method(&plan, problem)
    return plan.cycles


cdef i64 lay_out_scratch(Plan* plan) noexcept nogil:
    cdef const Problem* problem = plan.problem
    cdef i64 total = 0, size = size_of(problem.kind), slides = plan.axis >= 0
    cdef i64[MOST_DIMS] extent, slab
    cdef const Axis* axis
    cdef int number
    for number in range(problem.rank):
        axis = &problem.axes[number]
        extent[number] = most_taps(axis)
        slab[number] = 1 if number == plan.axis else extent[number]
        if slides:
            extent[number] = min(reach_of(axis, plan.tiling.step[SPATIAL + number]), axis.size)
    cdef i64 cells = volume(extent, problem.rank)
    cdef i64 answers = volume(plan.tiling.step, plan.tiling.order.dims) * size + SLACK
    cdef bint sorts = slides or (problem.reducer == REDUCE_MODE and size > 1)
    plan.lows = reserve(&total, answers)
    plan.highs = reserve(&total, answers)
    plan.room = reserve(&total, rank_room(2))
    plan.keys = reserve(&total, cells * size + SLACK)
    plan.spare = reserve(&total, cells * size * sorts)
    plan.marks = reserve(&total, cells * (plan.mask.data != NULL))
    plan.places = reserve(&total, 4 * cells * slides)
    plan.ids = reserve(&total, 4 * cells * slides)
    plan.counts = reserve(&total, 4 * (cells + 2 * GROUP_IDS) * slides)
    plan.groups = reserve(&total, 4 * (cells // GROUP_IDS + 2) * slides)
    plan.offsets = reserve(&total, 8 * volume(slab, problem.rank) * slides)
    return total


cdef Status rank_by_walking(const Problem* problem, Operands* operands) noexcept nogil:
    cdef Block windows = whole(problem, True)
    cdef Plan plan
    choose_method(&plan, problem)
    cdef double cost = 10 * plan.cycles * volume(windows.count, SPATIAL + problem.rank)
    plan.image = array_view(problem, operands.first, False, size_of(problem.kind))
    plan.mask = array_view(problem, operands.second, False, 1)
    plan.result = array_view(problem, operands.result, True, size_of(problem.kind))
    start_tiling(&plan.tiling, image_order(problem), windows.count)
    if plan.axis >= 0:
        sliding_cycles(problem, plan.axis, &plan.tiling.least[SPATIAL])
    fit_shared_tiles(&plan.tiling, TILE_WINDOWS, cost)
    return run_tasks(Workload(
        walk_tile, &plan, plan.tiling.tiles, lay_out_scratch(&plan), 0, cost, problem.interruptible
    ))
