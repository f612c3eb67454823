# conv_ops from Cython, without the GIL. include/conv_ops.h describes the arguments.

from libc.stdint cimport int64_t


cdef extern from "conv_ops.h" nogil:
    enum:
        CONV_OPS_API_VERSION, CONV_OPS_MAX_RANK
        CONV_OPS_OK, CONV_OPS_BAD_GEOMETRY, CONV_OPS_NO_WINDOW, CONV_OPS_TOO_LARGE
        CONV_OPS_BAD_OPTION, CONV_OPS_BAD_BUFFER, CONV_OPS_OVERLAP, CONV_OPS_NO_MEMORY
        CONV_OPS_FLOOR, CONV_OPS_CEIL, CONV_OPS_COVER_ALL
        CONV_OPS_DIVISOR_VALID, CONV_OPS_DIVISOR_PADDED, CONV_OPS_DIVISOR_KERNEL

    ctypedef struct conv_ops_axis:
        int64_t size, kernel, stride, dilation, before, after

    ctypedef struct conv_ops_geometry:
        int64_t batch, channels, channels_last, rounding, rank
        conv_ops_axis[CONV_OPS_MAX_RANK] axes


cdef const char* status_message(int status) noexcept nogil
cdef int output_size(const conv_ops_geometry* geometry, int64_t* windows) noexcept nogil
cdef int im2col_f32(
    const conv_ops_geometry* geometry, const float* image, int64_t image_items,
    float* columns, int64_t column_items, const char* layout, float pad_value,
) noexcept nogil
cdef int im2col_f64(
    const conv_ops_geometry* geometry, const double* image, int64_t image_items,
    double* columns, int64_t column_items, const char* layout, double pad_value,
) noexcept nogil
cdef int col2im_f32(
    const conv_ops_geometry* geometry, const float* columns, int64_t column_items,
    float* image, int64_t image_items, const char* layout,
) noexcept nogil
cdef int col2im_f64(
    const conv_ops_geometry* geometry, const double* columns, int64_t column_items,
    double* image, int64_t image_items, const char* layout,
) noexcept nogil
cdef int max_pool_f32(
    const conv_ops_geometry* geometry, const float* image, int64_t image_items,
    float* pooled, int64_t pooled_items, int64_t* indices,
) noexcept nogil
cdef int max_pool_f64(
    const conv_ops_geometry* geometry, const double* image, int64_t image_items,
    double* pooled, int64_t pooled_items, int64_t* indices,
) noexcept nogil
cdef int avg_pool_f32(
    const conv_ops_geometry* geometry, const float* image, int64_t image_items,
    float* pooled, int64_t pooled_items, int64_t divisor,
) noexcept nogil
cdef int avg_pool_f64(
    const conv_ops_geometry* geometry, const double* image, int64_t image_items,
    double* pooled, int64_t pooled_items, int64_t divisor,
) noexcept nogil
