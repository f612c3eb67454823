# A convolution as its drivers see it. A transposed one is several of these.

from .items cimport i64
from .problem cimport MOST_AXES, Problem
from .tiling cimport View, array_view

# Byte strides of a weight. `depth` runs along the channels that one filter reads.
cdef struct Weights:
    char* data
    const char* begin
    const char* end
    i64 group, filter, depth
    i64[MOST_AXES] taps

cdef struct Correlation:
    # Its channels are those of `image`, and its filters those of `windows`.
    Problem problem
    View image
    # One item for each window and filter: the result, or the gradient of it.
    View windows
    Weights weights
    # The product of the kernel's sizes, or 0 if there is nothing to sum.
    i64 taps
    const char* bias


cdef inline Correlation correlation_of(
    const Problem* problem, const char* image, const char* windows, const char* weights
) noexcept nogil:
    cdef Correlation conv
    cdef Problem filtered = problem[0]
    cdef i64 depth = problem.channels // problem.groups, size = problem.itemsize
    cdef i64 stride = size * (depth * problem.filters if problem.channels_last else 1)
    cdef int axis
    conv.problem, conv.taps, filtered.channels = problem[0], 1, problem.filters
    conv.image = array_view(problem, image, False, size)
    conv.windows = array_view(&filtered, windows, True, size)
    conv.weights.data = <char*>weights
    conv.bias = NULL
    for axis in range(problem.rank - 1, -1, -1):
        conv.weights.taps[axis] = stride * conv.taps
        conv.taps *= problem.axes[axis].kernel
    conv.weights.depth = size * (problem.filters if problem.channels_last else conv.taps)
    conv.weights.filter = size * (1 if problem.channels_last else depth * conv.taps)
    conv.weights.group = conv.weights.filter * (problem.filters // problem.groups)
    conv.weights.begin = weights
    conv.weights.end = weights + size * depth * problem.filters * conv.taps
    return conv
