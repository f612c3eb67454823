"""im2col, col2im and pooling for Cython, C and Numba: the caller's buffers, and no GIL."""

import os

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memchr, memcpy, memset, strlen

from ._cpu.argmax cimport pool_with_indices
from ._cpu.im2col cimport im2col
from ._cpu.items cimport F32, F64, ceil_div, clamp, floor_div, i64, size_of
from ._cpu.parallel cimport DONE
from ._cpu.pool cimport pool
from ._cpu.problem cimport (
    FIXED, KERNEL, PADDED, REDUCE_MAX, REDUCE_MEAN, VALID, Axis, Driver, Operands, Problem,
    Reducer, span_of,
)
from ._cpu.spread cimport col2im

from ._arguments import MAX_EXTENT


cdef extern from "conv_ops.h":
    """
    #define table_of(...) conv_ops_api{__VA_ARGS__}
    """
    ctypedef struct conv_ops_api:
        pass

    # The C++ compiler checks each function against its type in the header.
    conv_ops_api table_of(int version, ...)

cdef struct Call:
    const conv_ops_geometry* geometry
    int kind
    const void* source
    i64 source_items
    void* result
    i64 result_items

# Items in each kind of array. A count past the limit is held at `limit + 1`.
cdef struct Counts:
    i64 image, pooled, columns

cdef struct Bytes:
    uintptr_t start
    uint64_t size

cdef i64 limit = MAX_EXTENT


def get_include():
    """Return the folder that holds `conv_ops.h`, for the compiler's include path."""
    return os.path.join(os.path.dirname(__file__), "include")


cdef const char* status_message(int status) noexcept nogil:
    if status == CONV_OPS_OK:
        return "success"
    if status == CONV_OPS_BAD_GEOMETRY:
        return (
            "the geometry is NULL or invalid; pass a rank of 1 to 8, no negative size, a positive "
            "kernel, stride and dilation, a known rounding, and 0 or 1 for channels_last"
        )
    if status == CONV_OPS_NO_WINDOW:
        return "no window fits on some axis; pass a smaller kernel or more padding"
    if status == CONV_OPS_TOO_LARGE:
        return "an argument, a window's span or an array's size is past the limit of 2**60"
    if status == CONV_OPS_BAD_OPTION:
        return "pass a layout that has each of n, c, k and o once, or a divisor of -2 to 2**60"
    if status == CONV_OPS_BAD_BUFFER:
        return "a buffer is NULL, misaligned or too short; output_size gives the window counts"
    if status == CONV_OPS_OVERLAP:
        return "two buffers overlap; pass separate ones"
    if status == CONV_OPS_NO_MEMORY:
        return "working memory could not be allocated"
    return "unknown status"


cdef inline i64 times(i64 first, i64 second) noexcept nogil:
    return limit + 1 if <double>first * second > 2.0 * limit else min(first * second, limit + 1)


cdef int fit_axis(Axis* axis, const conv_ops_axis* given, i64 rounding) noexcept nogil:
    """The rules of `_window.py`, which cannot run without the GIL."""
    if given.size < 0 or min(given.kernel, given.stride, given.dilation) < 1:
        return CONV_OPS_BAD_GEOMETRY
    if (
        max(given.size, given.kernel, given.stride, given.dilation) > limit
        or max(given.before, given.after) > limit
        or min(given.before, given.after) < -limit
        or times(given.dilation, given.kernel - 1) >= limit
    ):
        return CONV_OPS_TOO_LARGE
    axis.size, axis.kernel, axis.stride = given.size, given.kernel, given.stride
    axis.dilation, axis.before, axis.after = given.dilation, given.before, given.after
    axis.low = clamp(-axis.before, 0, axis.size)
    axis.high = clamp(axis.size + axis.after, axis.low, axis.size)
    cdef i64 room = axis.size + axis.before + axis.after - span_of(axis)
    if rounding == CONV_OPS_FLOOR:
        axis.windows = floor_div(room, axis.stride) + 1
    else:
        axis.windows = ceil_div(room, axis.stride) + 1
    if rounding == CONV_OPS_CEIL and (axis.windows - 1) * axis.stride >= axis.size + axis.before:
        axis.windows -= 1
    return CONV_OPS_OK if axis.windows > 0 else CONV_OPS_NO_WINDOW


cdef int describe(Problem* problem, const conv_ops_geometry* geometry, int kind) noexcept nogil:
    cdef int number, status
    if (
        geometry == NULL
        or not 1 <= geometry.rank <= CONV_OPS_MAX_RANK
        or min(geometry.batch, geometry.channels) < 0
        or not 0 <= geometry.channels_last <= 1
        or not CONV_OPS_FLOOR <= geometry.rounding <= CONV_OPS_COVER_ALL
    ):
        return CONV_OPS_BAD_GEOMETRY
    if max(geometry.batch, geometry.channels) > limit:
        return CONV_OPS_TOO_LARGE
    memset(problem, 0, sizeof(Problem))
    problem.batch, problem.channels = geometry.batch, geometry.channels
    problem.rank, problem.channels_last = geometry.rank, geometry.channels_last
    problem.kind, problem.result_kind, problem.itemsize = kind, kind, size_of(kind)
    problem.divisor = 1
    for number in range(problem.rank):
        status = fit_axis(&problem.axes[number], &geometry.axes[number], geometry.rounding)
        if status != CONV_OPS_OK:
            return status
    return CONV_OPS_OK


cdef Counts counts_of(const Problem* problem) noexcept nogil:
    cdef i64 planes = times(problem.batch, problem.channels)
    cdef Counts counts = Counts(planes, planes, planes)
    cdef const Axis* axis
    cdef int number
    for number in range(problem.rank):
        axis = &problem.axes[number]
        counts.image = times(counts.image, axis.size)
        counts.pooled = times(counts.pooled, axis.windows)
        counts.columns = times(times(counts.columns, axis.windows), axis.kernel)
    return counts


cdef inline bint is_usable(const void* data, i64 room, i64 items, i64 itemsize) noexcept nogil:
    return room >= items and (not items or (data != NULL and <uintptr_t>data % itemsize == 0))


cdef inline bint overlap(Bytes first, Bytes second) noexcept nogil:
    return min(first.size, second.size) > 0 and (
        first.start - second.start < second.size or second.start - first.start < first.size
    )


cdef int run(
    Driver driver, const Problem* problem, const Call* call, i64 reads, i64 writes, i64* indices
) noexcept nogil:
    """Check the buffers against the items that the driver reads and writes, and run it."""
    cdef i64 itemsize = problem.itemsize, index_items = 0 if indices == NULL else writes
    if max(reads, writes) > limit:
        return CONV_OPS_TOO_LARGE
    if not (
        is_usable(call.source, call.source_items, reads, itemsize)
        and is_usable(call.result, call.result_items, writes, itemsize)
        and is_usable(indices, index_items, index_items, sizeof(i64))
    ):
        return CONV_OPS_BAD_BUFFER
    cdef Bytes source = Bytes(<uintptr_t>call.source, <uint64_t>reads * itemsize)
    cdef Bytes result = Bytes(<uintptr_t>call.result, <uint64_t>writes * itemsize)
    cdef Bytes found = Bytes(<uintptr_t>indices, <uint64_t>index_items * sizeof(i64))
    if overlap(source, result) or overlap(source, found) or overlap(result, found):
        return CONV_OPS_OVERLAP
    cdef Operands operands
    memset(&operands, 0, sizeof(operands))
    operands.first, operands.result = <const char*>call.source, <char*>call.result
    operands.indices = indices
    return CONV_OPS_NO_MEMORY if writes and driver(problem, &operands) != DONE else CONV_OPS_OK


cdef bint is_layout(const char* text) noexcept nogil:
    return strlen(text) == 4 and (
        memchr(text, c"n", 4) != NULL and memchr(text, c"c", 4) != NULL
        and memchr(text, c"k", 4) != NULL and memchr(text, c"o", 4) != NULL
    )


cdef int convert(
    Driver driver, const Call* call, const char* layout, const char* pad_value
) noexcept nogil:
    """Run im2col, which has a `pad_value`, or col2im, which has none."""
    cdef Problem problem
    cdef int status = describe(&problem, call.geometry, call.kind)
    if status != CONV_OPS_OK:
        return status
    if layout == NULL:
        layout = b"nokc" if problem.channels_last else b"ncko"
    if not is_layout(layout):
        return CONV_OPS_BAD_OPTION
    memcpy(problem.layout, layout, 4)
    cdef Counts counts = counts_of(&problem)
    if pad_value == NULL:
        return run(driver, &problem, call, counts.columns, counts.image, NULL)
    cdef i64 bits = 0
    memcpy(&bits, pad_value, problem.itemsize)
    # The drivers take NULL for all-zero bits, and fill those faster.
    problem.pad_value = pad_value if bits else NULL
    return run(driver, &problem, call, counts.image, counts.columns, NULL)


cdef int reduce(Reducer reducer, const Call* call, i64* indices, i64 divisor) noexcept nogil:
    cdef Problem problem
    cdef int status = describe(&problem, call.geometry, call.kind)
    if status != CONV_OPS_OK:
        return status
    if not CONV_OPS_DIVISOR_KERNEL <= divisor <= limit:
        return CONV_OPS_BAD_OPTION
    problem.reducer, problem.divisor = reducer, max(divisor, 1)
    problem.divisor_rule = (
        VALID if divisor == CONV_OPS_DIVISOR_VALID
        else PADDED if divisor == CONV_OPS_DIVISOR_PADDED
        else KERNEL if divisor == CONV_OPS_DIVISOR_KERNEL
        else FIXED
    )
    cdef Counts counts = counts_of(&problem)
    cdef Driver driver = pool if indices == NULL else pool_with_indices
    return run(driver, &problem, call, counts.image, counts.pooled, indices)


cdef int output_size(const conv_ops_geometry* geometry, int64_t* windows) noexcept nogil:
    cdef Problem problem
    cdef int number, status = describe(&problem, geometry, F32)
    if status != CONV_OPS_OK:
        return status
    if not is_usable(windows, problem.rank, problem.rank, sizeof(i64)):
        return CONV_OPS_BAD_BUFFER
    for number in range(problem.rank):
        windows[number] = problem.axes[number].windows
    return CONV_OPS_OK


cdef int im2col_f32(
    const conv_ops_geometry* geometry, const float* image, int64_t image_items,
    float* columns, int64_t column_items, const char* layout, float pad_value,
) noexcept nogil:
    cdef Call call = Call(geometry, F32, image, image_items, columns, column_items)
    return convert(im2col, &call, layout, <const char*>&pad_value)


cdef int im2col_f64(
    const conv_ops_geometry* geometry, const double* image, int64_t image_items,
    double* columns, int64_t column_items, const char* layout, double pad_value,
) noexcept nogil:
    cdef Call call = Call(geometry, F64, image, image_items, columns, column_items)
    return convert(im2col, &call, layout, <const char*>&pad_value)


cdef int col2im_f32(
    const conv_ops_geometry* geometry, const float* columns, int64_t column_items,
    float* image, int64_t image_items, const char* layout,
) noexcept nogil:
    cdef Call call = Call(geometry, F32, columns, column_items, image, image_items)
    return convert(col2im, &call, layout, NULL)


cdef int col2im_f64(
    const conv_ops_geometry* geometry, const double* columns, int64_t column_items,
    double* image, int64_t image_items, const char* layout,
) noexcept nogil:
    cdef Call call = Call(geometry, F64, columns, column_items, image, image_items)
    return convert(col2im, &call, layout, NULL)


cdef int max_pool_f32(
    const conv_ops_geometry* geometry, const float* image, int64_t image_items,
    float* pooled, int64_t pooled_items, int64_t* indices,
) noexcept nogil:
    cdef Call call = Call(geometry, F32, image, image_items, pooled, pooled_items)
    return reduce(REDUCE_MAX, &call, indices, 0)


cdef int max_pool_f64(
    const conv_ops_geometry* geometry, const double* image, int64_t image_items,
    double* pooled, int64_t pooled_items, int64_t* indices,
) noexcept nogil:
    cdef Call call = Call(geometry, F64, image, image_items, pooled, pooled_items)
    return reduce(REDUCE_MAX, &call, indices, 0)


cdef int avg_pool_f32(
    const conv_ops_geometry* geometry, const float* image, int64_t image_items,
    float* pooled, int64_t pooled_items, int64_t divisor,
) noexcept nogil:
    cdef Call call = Call(geometry, F32, image, image_items, pooled, pooled_items)
    return reduce(REDUCE_MEAN, &call, NULL, divisor)


cdef int avg_pool_f64(
    const conv_ops_geometry* geometry, const double* image, int64_t image_items,
    double* pooled, int64_t pooled_items, int64_t divisor,
) noexcept nogil:
    cdef Call call = Call(geometry, F64, image, image_items, pooled, pooled_items)
    return reduce(REDUCE_MEAN, &call, NULL, divisor)


cdef conv_ops_api table = table_of(
    CONV_OPS_API_VERSION, status_message, output_size, im2col_f32, im2col_f64,
    col2im_f32, col2im_f64, max_pool_f32, max_pool_f64, avg_pool_f32, avg_pool_f64,
)
_table = PyCapsule_New(&table, b"conv_ops.capi._table", NULL)
