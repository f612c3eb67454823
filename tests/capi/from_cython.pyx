"""Every function of conv_ops.capi, without the GIL, on a 3x3 window of stride 2 and padding 1."""

from libc.stdint cimport int64_t

from conv_ops cimport capi

ctypedef fused Real:
    float
    double


cdef capi.conv_ops_geometry geometry_for(shape):
    cdef capi.conv_ops_geometry geometry
    geometry.batch, geometry.channels = shape[:2]
    geometry.channels_last, geometry.rounding, geometry.rank = False, capi.CONV_OPS_FLOOR, 2
    for axis in range(2):
        geometry.axes[axis] = capi.conv_ops_axis(shape[2 + axis], 3, 2, 1, 1, 1)
    return geometry


def output_size(shape):
    cdef capi.conv_ops_geometry geometry = geometry_for(shape)
    cdef int64_t[2] windows
    cdef int status = capi.output_size(&geometry, windows)
    if status != capi.CONV_OPS_OK:
        raise ValueError(capi.status_message(status).decode())
    return windows[0], windows[1]


def message(int status):
    return capi.status_message(status).decode()


def run(str name, shape, Real[::1] source, Real[::1] result, int64_t[::1] indices):
    cdef capi.conv_ops_geometry geometry = geometry_for(shape)
    cdef const capi.conv_ops_geometry* g = &geometry
    cdef int status, which = ("im2col", "col2im", "max_pool", "avg_pool").index(name)
    cdef Real* x = &source[0]
    cdef Real* y = &result[0]
    cdef int64_t* found = &indices[0]
    cdef int64_t m = len(source), n = len(result), padded = capi.CONV_OPS_DIVISOR_PADDED
    with nogil:
        if Real is float:
            status = (
                capi.im2col_f32(g, x, m, y, n, NULL, 1.5) if which == 0
                else capi.col2im_f32(g, x, m, y, n, NULL) if which == 1
                else capi.max_pool_f32(g, x, m, y, n, found) if which == 2
                else capi.avg_pool_f32(g, x, m, y, n, padded)
            )
        else:
            status = (
                capi.im2col_f64(g, x, m, y, n, NULL, 1.5) if which == 0
                else capi.col2im_f64(g, x, m, y, n, NULL) if which == 1
                else capi.max_pool_f64(g, x, m, y, n, found) if which == 2
                else capi.avg_pool_f64(g, x, m, y, n, padded)
            )
    return status
