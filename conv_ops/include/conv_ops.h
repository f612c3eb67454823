/* conv_ops from C and C++: im2col, col2im and pooling on buffers that the caller owns.
 *
 * Call conv_ops_import() once, holding the GIL. The functions in its table need no GIL, and any
 * thread may call them. There is nothing to link. */
#ifndef CONV_OPS_H
#define CONV_OPS_H

#include <Python.h>
#include <stdint.h>

enum { CONV_OPS_API_VERSION = 1, CONV_OPS_MAX_RANK = 8 };

/* Statuses. After any but CONV_OPS_OK and CONV_OPS_NO_MEMORY, nothing has been written. */
enum {
    CONV_OPS_OK,
    CONV_OPS_BAD_GEOMETRY,
    CONV_OPS_NO_WINDOW,
    CONV_OPS_TOO_LARGE,
    CONV_OPS_BAD_OPTION,
    CONV_OPS_BAD_BUFFER,
    CONV_OPS_OVERLAP,
    CONV_OPS_NO_MEMORY
};

enum { CONV_OPS_FLOOR, CONV_OPS_CEIL, CONV_OPS_COVER_ALL };

/* An average's divisor is one of these rules, or a positive number. */
enum { CONV_OPS_DIVISOR_VALID = 0, CONV_OPS_DIVISOR_PADDED = -1, CONV_OPS_DIVISOR_KERNEL = -2 };

/* `before` and `after` are the padding. A negative amount crops. */
typedef struct {
    int64_t size, kernel, stride, dilation, before, after;
} conv_ops_axis;

/* An image is (batch, channels, *sizes), or (batch, *sizes, channels) if `channels_last` is 1.
 * Only the first `rank` axes are read. */
typedef struct {
    int64_t batch, channels, channels_last, rounding, rank;
    conv_ops_axis axes[CONV_OPS_MAX_RANK];
} conv_ops_geometry;

/* Buffers are C-contiguous, and each is followed by the number of items that it has room for.
 * `layout` is an order of the letters "ncko", or NULL for the default. `indices` is NULL, or has
 * as much room as `pooled`. */
typedef struct {
    int version;
    const char *(*status_message)(int status);
    int (*output_size)(const conv_ops_geometry *geometry, int64_t *windows);
    int (*im2col_f32)(const conv_ops_geometry *geometry, const float *image, int64_t image_items,
                      float *columns, int64_t column_items, const char *layout, float pad_value);
    int (*im2col_f64)(const conv_ops_geometry *geometry, const double *image, int64_t image_items,
                      double *columns, int64_t column_items, const char *layout, double pad_value);
    int (*col2im_f32)(const conv_ops_geometry *geometry, const float *columns, int64_t column_items,
                      float *image, int64_t image_items, const char *layout);
    int (*col2im_f64)(const conv_ops_geometry *geometry, const double *columns,
                      int64_t column_items, double *image, int64_t image_items, const char *layout);
    int (*max_pool_f32)(const conv_ops_geometry *geometry, const float *image, int64_t image_items,
                        float *pooled, int64_t pooled_items, int64_t *indices);
    int (*max_pool_f64)(const conv_ops_geometry *geometry, const double *image, int64_t image_items,
                        double *pooled, int64_t pooled_items, int64_t *indices);
    int (*avg_pool_f32)(const conv_ops_geometry *geometry, const float *image, int64_t image_items,
                        float *pooled, int64_t pooled_items, int64_t divisor);
    int (*avg_pool_f64)(const conv_ops_geometry *geometry, const double *image, int64_t image_items,
                        double *pooled, int64_t pooled_items, int64_t divisor);
} conv_ops_api;

/* Return the table, which lasts as long as the process, or NULL with an exception set. */
static inline const conv_ops_api *conv_ops_import(void) {
    const conv_ops_api *api;
    PyObject *module = PyImport_ImportModule("conv_ops.capi");
    if (module == NULL) return NULL;
    Py_DECREF(module);
    api = (const conv_ops_api *)PyCapsule_Import("conv_ops.capi._table", 0);
    if (api != NULL && api->version < CONV_OPS_API_VERSION) {
        PyErr_SetString(PyExc_ImportError, "this was built with a newer conv_ops; upgrade conv_ops");
        return NULL;
    }
    return api;
}

#endif
