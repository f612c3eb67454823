"""Pools and col2im in one pass and with no scratch, where each result has few sources.

A table says how to permute a source row into a row of results. It holds the stride, dilation,
channels, layout and borders of the last axis, so the kernel needs no loop for any of them.
"""

from libc.math cimport INFINITY

from .isa cimport row_kernels
from .items cimport F16, F32, U8, ceil_div, clamp, is_real, read_real, size_of
from .jobs cimport MAX, SUM
from .nest cimport Loop, Nest, add_loop, arrange_around, run_nest, start_nest
from .parallel cimport Workload, reserve, run_tasks
from .pick_jobs cimport Picks, Rows, Turns
from .pick_tables cimport MOST_SOURCES, choose_packing, fill_table, table_size
from .problem cimport FIXED, REDUCE_MEAN, REDUCE_MIN, Range, folded_padding
from .reducers cimport ZERO_OFFSET, largest_sum, lowest_item, real_item
from .sources cimport (
    divisor_of, fold_sources, irregular_count, list_sources, pool_sources, result_count,
)
from .tiling cimport (
    CHANNEL, SPATIAL, Block, array_view, columns_view, fit_shared_tiles, image_order, kernel_of,
    make_outermost, offset_of, start_tiling, tile_at, volume, whole,
)

cdef enum:
    TILE_BYTES = 256 * 1024
    # This much goes through the tables together, in any order, while the next is prefetched.
    POOL_CHUNK_BYTES = 10 * 1024
    FOLD_CHUNK_BYTES = 32 * 1024
    LEAST_AHEAD = 2048
    LEAST_ROW_CELLS = 4096
    # With this many planes to share out, tiles take whole ones and so keep their tables.
    LEAST_WHOLE_PLANES = 8
    # These keep a tile's tables in cache.
    MOST_IRREGULAR_STEPS = 32
    MOST_ROWS = 1024

cdef struct State:
    Picks job
    # The results that the tables are for.
    Block listed

# Where the next rows go in their table, and the next offsets.
cdef struct Cursor:
    Rows* rows
    i64* offsets


cdef void list_rows(
    const Picking* plan, const Block* tile, int number, const Rows* outer, Cursor* cursor
) noexcept nogil:
    """List the rows of a tile along axis `number` and those after it, within `outer`."""
    cdef const Sources* line = &plan.lines[number]
    cdef bint innermost = number == plan.problem.rank - 2
    cdef i64[MOST_SOURCES] sources, offsets
    cdef int dim = SPATIAL + number
    cdef i64 result = tile.start[dim], stop = result + tile.count[dim]
    cdef i64 chunk = result, chunk_end = result
    cdef i64 count, tap, source, offset, highest, pitch = plan.dst.strides[dim]
    cdef Rows rows
    while result < stop:
        if innermost and result >= max(chunk_end, line.regular.start):
            chunk, chunk_end = result, min(result + plan.chunk_rows, line.regular.stop, stop)
        count, highest = list_sources(line, result, sources), 0
        rows.dst, rows.src = outer.dst + result * pitch, outer.src + (sources[0] if count else 0)
        rows.taps = outer.taps * count
        rows.divisor = outer.divisor * divisor_of(line, result, count)
        rows.turns = Turns(
            max(ceil_div(chunk_end - result, line.period), 1), line.period * pitch, line.advance
        )
        rows.offsets = cursor.offsets if innermost else &offsets[0]
        for tap in range(outer.taps):
            for source in range(count):
                offset = outer.offsets[tap] + sources[source] - sources[0]
                (<i64*>rows.offsets)[tap * count + source], highest = offset, max(highest, offset)
        rows.furthest = highest
        if innermost:
            cursor.rows[0] = rows
            cursor.rows, cursor.offsets = cursor.rows + 1, cursor.offsets + rows.taps
        else:
            list_rows(plan, tile, number + 1, &rows, cursor)
        result = chunk_end if result + 1 == chunk + line.period < chunk_end else result + 1


cdef bint same_runs(const Block* a, const Block* b, int first, int stop) noexcept nogil:
    cdef int dim
    for dim in range(first, stop):
        if a.start[dim] != b.start[dim] or a.count[dim] != b.count[dim]:
            return False
    return True


cdef void update_tables(const Picking* plan, char* scratch, const Block* tile) noexcept nogil:
    cdef State* state = <State*>scratch
    cdef Picks* job = &state.job
    cdef int last = SPATIAL + plan.problem.rank - 1
    cdef Cursor cursor = Cursor(<Rows*>(scratch + plan.rows), <i64*>(scratch + plan.offsets))
    cdef Rows plane = Rows(0, 0, Turns(1, 0, 0), 1, ZERO_OFFSET, 0, plan.divisor)
    job.sweep, job.divides = plan.job, plan.divisor != 0
    job.planes, job.src_ahead = plan.chunk_planes, plan.src_ahead
    if not same_runs(tile, &state.listed, SPATIAL, last):
        job.rows = cursor.rows
        list_rows(plan, tile, 0, &plane, &cursor)
        job.rows_end = cursor.rows
    if not same_runs(tile, &state.listed, last, last + 1):
        fill_table(&plan.packing, scratch + plan.table, tile.start[last], tile.count[last], job)
    state.listed = tile[0]
    job.stream_start = job.rows.src + job.rows.furthest + job.steps.furthest + 4 * LEAST_AHEAD
    job.stream_advance = plan.stream_advance


cdef void pick_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Picking* plan = <const Picking*>shared
    cdef Block tile = tile_at(&plan.tiling, index)
    cdef int dim, last = SPATIAL + plan.problem.rank - 1
    cdef Nest nest
    update_tables(plan, scratch, &tile)
    start_nest(&nest, &plan.dst, &plan.src)
    nest.dst += (
        offset_of(&plan.dst, tile.start, SPATIAL) + tile.start[last] * plan.dst.strides[last]
    )
    nest.src += offset_of(&plan.src, tile.start, SPATIAL)
    for dim in range(CHANNEL if plan.problem.channels_last else SPATIAL):
        add_loop(&nest, tile.count[dim], plan.dst.strides[dim], plan.src.strides[dim], 0)
    arrange_around(&nest, Loop(1, 1, 1, 0))
    run_nest(&nest, row_kernels().pick, &(<State*>scratch).job)


cdef bint work_in_reals(Sweep* job, const Problem* problem, double terms) noexcept nogil:
    """Only wide lanes permute quickly. Return False unless floats hold the integers exactly."""
    cdef int kind = problem.kind
    cdef bint smallest = problem.reducer == REDUCE_MIN
    job.src_kind, job.dst_kind = kind, problem.result_kind
    if is_real(job.work):
        return True
    job.work = F32
    if job.op != SUM:
        job.identity = lowest_item(problem, kind, smallest)
        job.identity = real_item(F32, read_real(job.identity.bytes, kind))
        job.flip = real_item(F32, -0.0 if smallest else 0.0)
    return largest_sum(problem, terms if job.op == SUM else 1) <= 2.0 ** 22


cdef bint has_quick_loops(const Sweep* job) noexcept nogil:
    if job.src_kind == U8:
        return job.work == F32
    if job.src_kind != job.dst_kind:
        return False
    return job.src_kind == job.work or (job.op == SUM or job.op == MAX) and (
        job.src_kind == (F16 if job.work == F32 else F32)
    )


cdef double plan_picks(Picking* plan, const Problem* problem) noexcept nogil:
    """Estimate the cycles for one item of the result; infinite if it cannot be picked."""
    cdef const Sources* line = &plan.lines[problem.rank - 1]
    cdef Packing* packing = &plan.packing
    cdef double taps = 1, usual_taps = 1
    cdef int number
    for number in range(problem.rank - 1):
        taps *= plan.lines[number].most
        usual_taps *= (
            <double>problem.axes[number].kernel / problem.axes[number].stride if line.folds
            else plan.lines[number].most
        )
    if row_kernels().vector_bytes < 32 or problem.rank < 2:
        return INFINITY
    if not (0 < taps <= MOST_SOURCES and line.most <= MOST_SOURCES):
        return INFINITY
    if not (work_in_reals(&plan.job, problem, taps * line.most) and has_quick_loops(&plan.job)):
        return INFINITY
    plan.problem, packing.line, packing.work = problem, line, plan.job.work
    packing.channels = problem.channels if problem.channels_last else 1
    packing.repeats_picks = plan.job.op != SUM
    packing.masks_stores = row_kernels().vector_bytes >= 64
    packing.channel_pitch = plan.src.strides[CHANNEL]
    packing.src_size, packing.dst_size = size_of(problem.kind), size_of(problem.result_kind)
    packing.lanes = row_kernels().vector_bytes // size_of(plan.job.work)
    if line.period > packing.lanes // packing.channels:
        return INFINITY
    plan.most_taps = <i64>taps
    return choose_packing(packing, result_count(line), usual_taps)


cdef double plan_pool_picks(
    Picking* plan, const Problem* problem, const Sweep* reading, bint divides, Operands* operands
) noexcept nogil:
    cdef int number
    plan.src = array_view(problem, operands.first, False, size_of(problem.kind))
    plan.dst = array_view(problem, operands.result, True, size_of(problem.result_kind))
    plan.job = reading[0]
    plan.divisor = divides * (problem.divisor if problem.divisor_rule == FIXED else 1)
    for number in range(problem.rank):
        plan.lines[number] = pool_sources(
            &problem.axes[number], problem.divisor_rule, plan.src.strides[SPATIAL + number]
        )
    return plan_picks(plan, problem)


cdef double plan_fold_picks(
    Picking* plan, const Problem* problem, const Sweep* job, Operands* operands
) noexcept nogil:
    cdef i64[MOST_AXES] tap_strides
    cdef Range padding
    cdef int number
    plan.src = columns_view(problem, operands.first, tap_strides)
    plan.dst = array_view(problem, operands.result, False, size_of(problem.result_kind))
    plan.job, plan.divisor = job[0], problem.reducer == REDUCE_MEAN
    for number in range(problem.rank):
        # Each cell's sources are sought among all of the padding, and each phase is listed.
        padding = folded_padding(&problem.axes[number], problem.pad_mode)
        if max(padding.start + padding.stop, problem.axes[number].stride) > MOST_SOURCES:
            return INFINITY
        plan.lines[number] = fold_sources(
            &problem.axes[number], problem.pad_mode, plan.src.strides[SPATIAL + number],
            tap_strides[number],
        )
    return plan_picks(plan, problem)


cdef void choose_tiles(Picking* plan, const Block* results, double cost) noexcept nogil:
    cdef const Packing* packing = &plan.packing
    cdef Tiling* tiling = &plan.tiling
    cdef int dim, last = SPATIAL + plan.problem.rank - 1
    cdef double cells = TILE_BYTES * volume(results.count, last + 1) / cost
    start_tiling(tiling, image_order(plan.problem), results.count)
    tiling.least[CHANNEL], tiling.least[last] = packing.channels, LEAST_ROW_CELLS
    if irregular_count(packing.line) > MOST_IRREGULAR_STEPS * packing.cells:
        tiling.most[last] = MOST_IRREGULAR_STEPS * packing.cells
    if volume(&results.count[SPATIAL], last - SPATIAL) > MOST_ROWS:
        cells = min(cells, <double>MOST_ROWS * tiling.most[last] * packing.channels)
    elif volume(results.count, SPATIAL) >= LEAST_WHOLE_PLANES * packing.channels:
        for dim in range(SPATIAL, last):
            tiling.least[dim] = results.count[dim]
    fit_shared_tiles(tiling, cells, cost)
    # Tiles that share their steps come together.
    make_outermost(&tiling.order, last)


cdef void plan_prefetches(Picking* plan, double items) noexcept nogil:
    """Size the chunks, and look about one of them ahead."""
    cdef const Problem* problem = plan.problem
    cdef const i64* step = &plan.tiling.step[SPATIAL]
    cdef i64 width = step[problem.rank - 1], period = plan.lines[problem.rank - 2].period
    cdef double row_items = width * plan.packing.channels
    cdef double src_row = (plan.src.end - plan.src.begin) / items * row_items
    cdef double dst_row = row_items * plan.packing.dst_size
    cdef bint folds = plan.packing.line.folds
    cdef double rows = (FOLD_CHUNK_BYTES if folds else POOL_CHUNK_BYTES) / (src_row + dst_row)
    cdef Block taps = kernel_of(problem)
    cdef double streams = volume(taps.count, problem.rank) if folds else 1
    plan.chunk_rows = period * max(<i64>(rows / period), 1)
    plan.chunk_planes = max(<i64>(rows / volume(step, problem.rank - 1)), 1)
    plan.src_ahead = clamp(<i64>(2 * rows * src_row / streams), LEAST_AHEAD, 8 * LEAST_AHEAD)
    plan.job.dst_ahead = max(<i64>(rows * dst_row), 2 * LEAST_AHEAD)
    plan.stream_advance = 1 + <i64>(src_row / ceil_div(width, plan.packing.cells))


cdef Status run_picks(Picking* plan) noexcept nogil:
    cdef const Problem* problem = plan.problem
    cdef Block results = whole(problem, not plan.packing.line.folds)
    cdef double cost = (plan.src.end - plan.src.begin) + (plan.dst.end - plan.dst.begin)
    cdef i64 scratch = 0
    choose_tiles(plan, &results, cost)
    plan_prefetches(plan, volume(results.count, SPATIAL + problem.rank))
    cdef i64 rows = volume(&plan.tiling.step[SPATIAL], problem.rank - 1)
    reserve(&scratch, sizeof(State))
    plan.rows = reserve(&scratch, rows * sizeof(Rows))
    plan.offsets = reserve(&scratch, rows * plan.most_taps * 8)
    plan.table = reserve(
        &scratch, table_size(&plan.packing, plan.tiling.step[SPATIAL + problem.rank - 1])
    )
    return run_tasks(Workload(
        pick_tile, plan, plan.tiling.tiles, scratch, sizeof(State), cost, problem.interruptible
    ))
