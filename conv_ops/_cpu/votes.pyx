"""The mode of overlapping windows on a map of labels: count each label in turn, axis by axis.

Labels are the whole numbers up to 255, in any dtype. The problem's channels are last.
"""

from libc.stdint cimport int16_t, uint8_t
from libc.string cimport memset

from .isa cimport row_kernels
from .items cimport F32, F64, I16, U8, ceil_div, i64, read_real, size_of
from .jobs cimport Span, Sweep
from .nest cimport Nest, nest_over, sweep_nest
from .order_jobs cimport BYTE_VALUES, MOST_VOTES, Votes
from .parallel cimport DONE, Workload, reserve, run_tasks
from .problem cimport MOST_AXES, Axis, reach_of, span_of
from .reducers cimport sum_sweep
from .staging cimport Staged, Staging, Stencil, plan_staging, stage
from .tiling cimport (
    SPATIAL, Block, Tiling, View, array_view, image_order, start_tiling, tile_at, view_at, volume,
    whole,
)

cdef enum:
    TILE_BYTES = 12 * 1024
    SURVEYED_ITEMS = 32768
    # To survey a cell, stage it and write its result.
    CYCLES_PER_CELL = 8

cdef struct Survey:
    const char* items
    i64 count
    int kind
    uint8_t* present
    # Set on finding an item that is no label, or more labels than are worth counting.
    bint* gives_up
    double most_labels

cdef struct Plan:
    Staging staging
    Tiling tiling
    View result
    Votes job
    i64[MOST_AXES] taps, pitches
    # Offsets in the scratch.
    i64 cells, counts, most, winners


cdef inline bint note_labels(
    const char* items, i64 count, int kind, uint8_t* present
) noexcept nogil:
    """Return whether every item is a label."""
    cdef double value
    cdef i64 item
    for item in range(count):
        if kind == U8:
            present[<uint8_t>items[item]] = True
            continue
        value = read_real(items + item * size_of(kind), kind)
        if not 0 <= value < <double>BYTE_VALUES or value != <int>value:
            return False
        present[<int>value] = True
    return True


cdef void survey_part(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Survey* survey = <const Survey*>shared
    cdef i64 start = index * SURVEYED_ITEMS, count = min(survey.count - start, <i64>SURVEYED_ITEMS)
    cdef const char* items = survey.items + start * size_of(survey.kind)
    cdef uint8_t[BYTE_VALUES] present
    cdef bint are_labels
    cdef int label, found = 0
    if survey.gives_up[0]:
        return
    memset(present, 0, BYTE_VALUES)
    if survey.kind == U8:
        are_labels = note_labels(items, count, U8, present)
    elif survey.kind == F32:
        are_labels = note_labels(items, count, F32, present)
    else:
        are_labels = note_labels(items, count, survey.kind, present)
    for label in range(BYTE_VALUES):
        if present[label]:
            survey.present[label] = True
        found += survey.present[label]
    if not are_labels or found > survey.most_labels:
        survey.gives_up[0] = True


cdef void vote_on_tile(const void* shared, char* scratch, i64 index) noexcept nogil:
    cdef const Plan* plan = <const Plan*>shared
    cdef int dim, dims = plan.tiling.order.dims
    cdef Block tile = tile_at(&plan.tiling, index)
    cdef Stencil stencil = stage(&plan.staging, <Staged*>scratch, scratch + plan.cells, &tile)
    cdef View winners = stencil.windows, result = view_at(&plan.result, tile.start, dims)
    cdef Sweep conversion = sum_sweep(F32)
    cdef Votes job = plan.job
    cdef Span span
    cdef Nest nest
    # Every position from the first window to the last gets a winner, as one run.
    span.dst, span.src, span.width = scratch + plan.winners, scratch + plan.cells, 1
    for dim in range(dims):
        span.width += (tile.count[dim] - 1) * winners.strides[dim] // sizeof(int16_t)
    job.counts, job.most = <int16_t*>(scratch + plan.counts), <int16_t*>(scratch + plan.most)
    row_kernels().vote(&span, &job)
    winners.data, winners.begin, winners.end = span.dst, span.dst, span.dst + plan.staging.size
    conversion.src_kind, conversion.dst_kind = I16, plan.staging.problem.kind
    nest_over(&nest, &result, &winners, tile.count, dims, -1)
    sweep_nest(&nest, &conversion)


cdef inline i64 least_windows(const Problem* problem, int number) noexcept nogil:
    """How many windows a tile needs along an axis, for its border to be a small part of it."""
    cdef const Axis* axis = &problem.axes[number]
    cdef i64 overlap = min(span_of(axis) // axis.stride, axis.kernel) - 1
    return min(max(4 * overlap, 1), axis.windows) if number >= problem.rank - 3 else 1


cdef Status vote(
    const Problem* problem, Operands* operands, Votes job, double cost
) noexcept nogil:
    cdef Block windows = whole(problem, True)
    cdef Sweep conversion = sum_sweep(F64 if problem.kind == F64 else F32)
    cdef int16_t padding = -1
    cdef i64 scratch = 0
    cdef Plan plan
    cdef int axis
    conversion.src_kind, conversion.dst_kind = problem.kind, I16
    plan.result = array_view(problem, operands.result, True, size_of(problem.kind))
    plan.staging.problem, plan.staging.itemsize = problem, sizeof(int16_t)
    plan.staging.image = array_view(problem, operands.first, False, size_of(problem.kind))
    plan.staging.fill, plan.staging.conversion = <char*>&padding, &conversion
    start_tiling(&plan.tiling, image_order(problem), windows.count)
    for axis in range(problem.rank):
        plan.tiling.least[SPATIAL + axis] = least_windows(problem, axis)
    plan_staging(&plan.staging, &plan.tiling, image_order(problem), TILE_BYTES, cost)
    for axis in range(problem.rank):
        plan.taps[axis] = problem.axes[axis].kernel
        plan.pitches[axis] = plan.staging.stencil.tap_strides[axis] // sizeof(int16_t)
    plan.job = job
    plan.job.rank = problem.rank
    plan.job.taps = plan.taps
    plan.job.pitches = plan.pitches
    reserve(&scratch, sizeof(Staged))
    plan.cells = reserve(&scratch, plan.staging.size)
    plan.counts = reserve(&scratch, plan.staging.size)
    plan.most = reserve(&scratch, plan.staging.size)
    plan.winners = reserve(&scratch, plan.staging.size)
    return run_tasks(Workload(
        vote_on_tile, &plan, plan.tiling.tiles, scratch, sizeof(Staged), cost, problem.interruptible
    ))


cdef bint mode_by_votes(
    const Problem* problem, Operands* operands, double other_cycles, Status* status
) noexcept nogil:
    """Do the pool and set `status`, if its labels are so few that this takes fewer cycles."""
    cdef Block cells = whole(problem, False), windows = whole(problem, True)
    cdef double taps = 1, passes = 4, cells_per_window = 1
    cdef uint8_t[BYTE_VALUES] present, labels
    cdef bint gives_up = False
    cdef const Axis* axis
    cdef i64 least
    cdef Votes job
    cdef int number
    for number in range(problem.rank):
        axis = &problem.axes[number]
        least = max(least_windows(problem, number), 1)
        taps, passes = taps * axis.kernel, passes + axis.kernel
        cells_per_window *= min(<double>reach_of(axis, least) / least, 2.0 * axis.kernel)
    cdef double fixed = CYCLES_PER_CELL * cells_per_window
    cdef double per_label = cells_per_window * passes * sizeof(int16_t) / row_kernels().vector_bytes
    cdef i64 count = volume(cells.count, SPATIAL + problem.rank)
    cdef double results = volume(windows.count, SPATIAL + problem.rank)
    if (
        operands.second != NULL or taps > MOST_VOTES or fixed + 2 * per_label > other_cycles
        or count > results * other_cycles / 8
    ):
        return False
    memset(present, 0, BYTE_VALUES)
    cdef Survey survey = Survey(
        operands.first, count, problem.kind, &present[0], &gives_up,
        (other_cycles - fixed) / per_label,
    )
    status[0] = run_tasks(Workload(
        survey_part, &survey, ceil_div(count, SURVEYED_ITEMS), 0, 0, 16.0 * count,
        problem.interruptible,
    ))
    if status[0] != DONE or gives_up:
        return status[0] != DONE
    job.labels = labels
    job.label_count = 0
    for number in range(BYTE_VALUES):
        labels[job.label_count] = number
        job.label_count += present[number]
    status[0] = vote(problem, operands, job, 8 * (fixed + job.label_count * per_label) * results)
    return True
