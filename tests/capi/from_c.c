/* The table in conv_ops.h, used from a thread that Python does not know, which the caller waits
 * for while holding the GIL. A function that needed the GIL would never return. */
#include <conv_ops.h>
#include <pthread.h>
#include <stdlib.h>

enum { SIDE = 2048, CELLS = SIDE * SIDE };

static const conv_ops_api *api;

#define CHECK(condition) \
    if (!(condition)) return "failed: " #condition

#define DEFINE_CHECKS(Real, suffix)                                                              \
    static const char *check_##suffix(Real *image, Real *columns, Real *result) {                \
        conv_ops_geometry g = {1, 1, 0, CONV_OPS_FLOOR, 2, {{SIDE, 2, 2, 1, 0, 0}}};             \
        int64_t windows[2];                                                                      \
        g.axes[1] = g.axes[0];                                                                   \
        for (int cell = 0; cell < CELLS; cell++) image[cell] = (Real)cell;                       \
        CHECK(!api->output_size(&g, windows) && windows[1] == SIDE / 2);                         \
        CHECK(!api->im2col_##suffix(&g, image, CELLS, columns, CELLS, "nock", 0));               \
        CHECK(columns[2] == SIDE && columns[4] == 2);                                            \
        CHECK(!api->col2im_##suffix(&g, columns, CELLS, result, CELLS, "nock"));                 \
        CHECK(!memcmp(result, image, CELLS * sizeof(Real)));                                     \
        CHECK(!api->max_pool_##suffix(&g, image, CELLS, result, CELLS, NULL));                   \
        CHECK(result[0] == SIDE + 1 && result[CELLS / 4 - 1] == CELLS - 1);                      \
        CHECK(!api->avg_pool_##suffix(&g, image, CELLS, result, CELLS, CONV_OPS_DIVISOR_VALID)); \
        CHECK(result[0] == (SIDE + 1) / 2.0);                                                    \
        /* Long enough that a call from Python would stop to look for Ctrl-C. */                 \
        g.axes[0] = g.axes[1] = (conv_ops_axis){SIDE, 5, 1, 1, 2, 2};                            \
        CHECK(!api->max_pool_##suffix(&g, image, CELLS, result, CELLS, (int64_t *)columns));     \
        CHECK(((int64_t *)columns)[0] == 2 * SIDE + 2);                                          \
        return NULL;                                                                             \
    }

DEFINE_CHECKS(float, f32)
DEFINE_CHECKS(double, f64)

static const char *check_refusals(float *x, float *y) {
    const conv_ops_geometry good = {1, 1, 0, CONV_OPS_FLOOR, 1, {{8, 2, 2, 1, 0, 0}}};
    conv_ops_geometry g = good;
    CHECK(api->max_pool_f32(NULL, x, 8, y, 4, NULL) == CONV_OPS_BAD_GEOMETRY);
    CHECK(api->output_size(&g, NULL) == CONV_OPS_BAD_BUFFER);
    CHECK(api->max_pool_f32(&g, NULL, 8, y, 4, NULL) == CONV_OPS_BAD_BUFFER);
    CHECK(api->max_pool_f32(&g, x, 7, y, 4, NULL) == CONV_OPS_BAD_BUFFER);
    CHECK(api->max_pool_f32(&g, x, 8, y, -4, NULL) == CONV_OPS_BAD_BUFFER);
    CHECK(api->max_pool_f32(&g, x, 8, (float *)((char *)y + 1), 4, NULL) == CONV_OPS_BAD_BUFFER);
    CHECK(api->max_pool_f32(&g, x, 8, x + 7, 4, NULL) == CONV_OPS_OVERLAP);
    CHECK(api->max_pool_f32(&g, x + 3, 8, x, 4, NULL) == CONV_OPS_OVERLAP);
    CHECK(api->max_pool_f32(&g, x, 8, y, 4, (int64_t *)x) == CONV_OPS_OVERLAP);
    CHECK(api->max_pool_f32(&g, x, 8, y, 4, (int64_t *)y + 1) == CONV_OPS_OVERLAP);
    CHECK(api->max_pool_f32(&g, x, 99, x + 8, 4, NULL) == CONV_OPS_OK);
    CHECK(api->avg_pool_f32(&g, x, 8, y, 4, -3) == CONV_OPS_BAD_OPTION);
    CHECK(api->im2col_f32(&g, x, 8, y, 8, "ncoo", 0) == CONV_OPS_BAD_OPTION);
    CHECK(api->col2im_f32(&g, x, 8, y, 8, "nckon") == CONV_OPS_BAD_OPTION);
    g.axes[0].kernel = 9;
    CHECK(api->max_pool_f32(&g, x, 8, y, 4, NULL) == CONV_OPS_NO_WINDOW);
    g.axes[0].stride = 0;
    CHECK(api->max_pool_f32(&g, x, 8, y, 4, NULL) == CONV_OPS_BAD_GEOMETRY);
    g = good;
    g.batch = g.channels = INT64_C(1) << 32;
    CHECK(api->max_pool_f32(&g, x, INT64_MAX, y, INT64_MAX, NULL) == CONV_OPS_TOO_LARGE);
    CHECK(strstr(api->status_message(CONV_OPS_TOO_LARGE), "2**60"));
    g.batch = 0;
    CHECK(api->max_pool_f32(&g, NULL, 0, NULL, 0, NULL) == CONV_OPS_OK);
    return NULL;
}

static void *check_all(void *memory) {
    double *first = memory, *second = first + CELLS, *third = second + CELLS;
    const char *fault = check_f64(first, second, third);
    if (!fault) fault = check_f32((float *)first, (float *)second, (float *)third);
    if (!fault) fault = check_refusals((float *)first, (float *)second);
    return (void *)(fault ? fault : "passed");
}

static PyObject *check(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(argument)) {
    void *memory = malloc(3 * CELLS * sizeof(double)), *report = "could not start";
    pthread_t thread;
    if (memory && !pthread_create(&thread, NULL, check_all, memory)) pthread_join(thread, &report);
    free(memory);
    return PyUnicode_FromString(report);
}

static PyMethodDef methods[] = {{"check", check, METH_NOARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "from_c", .m_methods = methods};

PyMODINIT_FUNC PyInit_from_c(void) {
    api = conv_ops_import();
    return api ? PyModule_Create(&module) : NULL;
}
