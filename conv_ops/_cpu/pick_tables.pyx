"""Turn the sources of a row's results into the loads and permutations that bring them to lanes."""

from libc.stdint cimport INT64_MAX, int32_t
from libc.string cimport memset

from .items cimport F32, ceil_div, clamp, size_of
from .pick_jobs cimport Load, Step, Turns
from .sources cimport divisor_of, irregular_count, list_sources

cdef enum:
    MOST_LANES = 16

# The sources of one step: each lane's, in ascending order and ended by INT64_MAX.
cdef struct Wanted:
    i64 count
    i64[MOST_LANES][MOST_SOURCES + 1] offsets
    i64[MOST_LANES] divisors

# Where the next of each part of a table goes.
cdef struct Cursor:
    Load* load
    char* vector


cdef void list_wanted(const Packing* packing, i64 start, i64 cells, Wanted* wanted) noexcept nogil:
    cdef i64 cell, channel, lane, count, source, place, offset
    cdef i64* offsets
    wanted.count = cells * packing.channels
    for cell in range(cells):
        lane = cell * packing.channels
        offsets = wanted.offsets[lane]
        count = list_sources(packing.line, start + cell, offsets)
        for source in range(1, count):
            offset, place = offsets[source], source
            while place and offsets[place - 1] > offset:
                offsets[place], place = offsets[place - 1], place - 1
            offsets[place] = offset
        for channel in range(packing.channels):
            for source in range(count if channel else 0):
                wanted.offsets[lane + channel][source] = (
                    offsets[source] + channel * packing.channel_pitch
                )
            wanted.offsets[lane + channel][count] = INT64_MAX
            wanted.divisors[lane + channel] = divisor_of(packing.line, start + cell, count)


cdef inline void set_lane(const Packing* packing, char* order, i64 lane, i64 item) noexcept nogil:
    if packing.work == F32:
        (<int32_t*>order)[lane] = item
    else:
        (<i64*>order)[lane] = item


cdef Load next_load(
    const Packing* packing, const Wanted* wanted, i64* taken, Step* step, char* orders
) noexcept nogil:
    """Take the lowest sources that are left, and write their orders unless `orders` is NULL."""
    cdef Load load = Load(INT64_MAX, 0)
    cdef i64 lane, pick, item, vector = packing.lanes * size_of(packing.work)
    cdef i64[MOST_LANES] picks
    cdef int shift = packing.src_size // 2 - packing.src_size // 8
    for lane in range(wanted.count):
        load.src = min(load.src, wanted.offsets[lane][taken[lane]])
    if load.src == INT64_MAX:
        return load
    for lane in range(wanted.count):
        pick = 0
        while wanted.offsets[lane][taken[lane] + pick] < load.src + (packing.load_items << shift):
            pick += 1
        picks[lane], load.picks = pick, max(load.picks, pick)
    if orders != NULL:
        memset(orders, 255, load.picks * vector)
    for lane in range(wanted.count):
        # A maximum may take a source twice.
        for pick in range(
            0 if orders == NULL else load.picks if packing.repeats_picks and picks[lane]
            else picks[lane]
        ):
            item = wanted.offsets[lane][taken[lane] + min(pick, picks[lane] - 1)] - load.src
            set_lane(packing, orders + pick * vector, lane, item >> shift)
            step.paired |= item >> shift >= packing.lanes
        step.ragged |= picks[lane] < (1 if packing.repeats_picks else load.picks)
        taken[lane] += picks[lane]
    return load


cdef void write_step(
    const Packing* packing, const Wanted* wanted, Step* step, Cursor* cursor
) noexcept nogil:
    cdef i64[MOST_LANES] taken
    cdef i64 lane, divisor, vector = packing.lanes * size_of(packing.work)
    memset(taken, 0, sizeof(taken))
    memset(step, 0, sizeof(Step))
    step.count, step.loads, step.vectors = wanted.count, cursor.load, cursor.vector
    for lane in range(packing.lanes):
        divisor = wanted.divisors[lane] if lane < wanted.count else 1
        if packing.work == F32:
            (<float*>cursor.vector)[lane] = divisor
        else:
            (<double*>cursor.vector)[lane] = divisor
    cursor.vector += vector
    while True:
        cursor.load[0] = next_load(packing, wanted, taken, step, cursor.vector)
        if not cursor.load.picks:
            return
        step.picks = cursor.load.picks * (not step.load_count or cursor.load.picks == step.picks)
        cursor.vector += cursor.load.picks * vector
        cursor.load, step.load_count = cursor.load + 1, step.load_count + 1


cdef double cycles_of(const Packing* packing, const Wanted* wanted, double taps) noexcept nogil:
    cdef i64[MOST_LANES] taken
    cdef double cycles = 2, vectors = packing.load_items // packing.lanes
    cdef double per_pick = 1 if packing.lanes * size_of(packing.work) >= 64 else vectors * 0.75
    cdef Load load
    cdef Step step
    memset(taken, 0, sizeof(taken))
    memset(&step, 0, sizeof(step))
    while True:
        load = next_load(packing, wanted, taken, &step, NULL)
        if not load.picks:
            return cycles
        # Several loads of several picks each have no loop of their own, and take twice as long.
        if step.load_count and load.picks > 1:
            cycles += load.picks * per_pick + 3
        cycles += vectors * taps + load.picks * per_pick
        step.load_count += 1


cdef double choose_packing(Packing* packing, i64 results, double taps) noexcept nogil:
    """Set `cells` and `load_items`, and estimate the cycles for one item of the result.

    The choice is between steps that fill a vector, and those that one load is enough for.
    """
    cdef const Sources* line = packing.line
    cdef i64 most = packing.lanes // packing.channels // line.period * line.period
    cdef i64 start = clamp(line.regular.start, 0, max(results - most, 0))
    cdef i64 vectors, cells, lane, source, lowest = INT64_MAX, highest = 0
    cdef i64[3] fitting = [0, 0, 0]
    cdef int choice
    cdef double cycles, least = 1e9
    cdef Packing trial = packing[0]
    cdef Wanted wanted
    list_wanted(packing, start, min(most, results), &wanted)
    for cells in range(1, min(most, results) + 1):
        for lane in range((cells - 1) * packing.channels, cells * packing.channels):
            source = 0
            while wanted.offsets[lane][source] != INT64_MAX:
                lowest = min(lowest, wanted.offsets[lane][source])
                highest, source = max(highest, wanted.offsets[lane][source]), source + 1
        for vectors in range(1, 3):
            if highest - lowest < vectors * packing.lanes * packing.src_size:
                fitting[vectors] = cells - cells % line.period
    for choice in range(4):
        vectors = 1 + choice % 2
        trial.cells = fitting[vectors] if choice < 2 else most
        trial.load_items = vectors * packing.lanes
        if trial.cells and (choice < 2 or fitting[vectors] < most):
            wanted.count = min(trial.cells, results) * packing.channels
            cycles = cycles_of(&trial, &wanted, taps) * ceil_div(results, trial.cells)
            cycles /= results * packing.channels
            if cycles < least:
                packing[0], least = trial, cycles
    return least


cdef i64 most_steps(const Packing* packing, i64 results) noexcept nogil:
    return ceil_div(min(irregular_count(packing.line), results), packing.cells) + 5


cdef i64 most_vectors(const Packing* packing, i64 steps) noexcept nogil:
    return steps * (packing.cells * packing.channels * packing.line.most + 1)


cdef i64 table_size(const Packing* packing, i64 results) noexcept nogil:
    """The room that `fill_table` needs for any run of up to that many `results`."""
    cdef i64 steps = most_steps(packing, results)
    return steps * sizeof(Step) + most_vectors(packing, steps) * (sizeof(Load) + 64)


cdef void fill_table(
    const Packing* packing, char* table, i64 start, i64 count, Picks* job
) noexcept nogil:
    """Give `job` the steps for `count` results from `start`, where its `dst` begins."""
    cdef const Sources* line = packing.line
    cdef i64 steps = most_steps(packing, count), cell = packing.channels * packing.dst_size
    cdef i64 done = 0, cells, repeats, regular = min(line.regular.stop - start, count)
    # The results that a whole vector would overwrite.
    cdef i64 covered = ceil_div(packing.lanes, packing.channels)
    cdef Step* step = <Step*>(table + 64 * most_vectors(packing, steps))
    cdef Cursor cursor = Cursor(<Load*>(step + steps), table)
    cdef Wanted wanted
    job.steps = step
    while done < count:
        cells, repeats = min(packing.cells, count - done), 1
        list_wanted(packing, start + done, cells, &wanted)
        write_step(packing, &wanted, step, &cursor)
        if start + done >= line.regular.start:
            repeats = max((regular - done) // cells, 1)
        # Without masks a whole vector is quicker to store. The next step overwrites the excess.
        if not packing.masks_stores and done + covered <= count:
            step.count, repeats = packing.lanes, min(repeats, (count - done - covered) // cells + 1)
        step.dst, step.repeats = done * cell, Turns(
            repeats, cells * cell, cells // line.period * line.advance
        )
        if step.load_count:
            step.furthest = step.loads[step.load_count - 1].src
        done, step = done + cells * repeats, step + 1
    job.steps_end = step
