"""Convolution, its transpose and its weight gradient: describe each, and choose its driver."""

from .correlation cimport Correlation, correlation_of
from .dense cimport dense_conv
from .dense_gradient cimport dense_weight_backward
from .depthwise cimport depthwise_conv, depthwise_weight_backward
from .items cimport ceil_div, gcd, i64
from .parallel cimport DONE
from .problem cimport Axis
from .tiling cimport SPATIAL, Block, advance, whole


cdef inline bint is_depthwise(const Problem* problem) noexcept nogil:
    return problem.groups == problem.channels == problem.filters


cdef Status correlate(const Correlation* forward) noexcept nogil:
    return depthwise_conv(forward) if is_depthwise(&forward.problem) else dense_conv(forward)


cdef Status conv(const Problem* problem, Operands* operands) noexcept nogil:
    cdef Correlation forward = correlation_of(
        problem, operands.first, operands.result, operands.second
    )
    forward.bias = operands.third
    return correlate(&forward)


cdef void select_phase(Correlation* turned, int number, i64 phase) noexcept nogil:
    """Turn an axis around: cells `phase + i * stride` become windows over the forward ones."""
    cdef Axis* axis = &turned.problem.axes[number]
    cdef i64 stride = axis.stride, period = stride // gcd(stride, axis.dilation)
    cdef i64 tap, taps = 0, last = 0, shift = phase + axis.before
    for tap in range(min(period, axis.kernel)):
        if (tap * axis.dilation - shift) % stride == 0:
            taps = ceil_div(axis.kernel - tap, period)
            last = tap + (taps - 1) * period
    turned.taps *= taps
    turned.weights.data += last * turned.weights.taps[number]
    turned.weights.taps[number] *= -period
    turned.windows.data += phase * turned.windows.strides[SPATIAL + number]
    turned.windows.strides[SPATIAL + number] *= stride
    axis[0] = Axis(
        axis.windows, ceil_div(axis.size - phase, stride), max(taps, 1), 1,
        axis.dilation // (stride // period), (last * axis.dilation - shift) // stride, 0,
        0, axis.windows, False,
    )


cdef Status conv_transpose(const Problem* problem, Operands* operands) noexcept nogil:
    """Cells a stride apart meet the same taps, so each such phase is a convolution of its own."""
    cdef Correlation forward = correlation_of(
        problem, operands.result, operands.first, operands.second
    )
    cdef Correlation backward = forward, turned
    cdef Status status = DONE
    cdef Block phases = whole(problem, False)
    cdef Block at = phases
    cdef int axis
    backward.image, backward.windows, backward.taps = forward.windows, forward.image, 1
    backward.problem.channels, backward.problem.filters = problem.filters, problem.channels
    backward.weights.depth, backward.weights.filter = forward.weights.filter, forward.weights.depth
    backward.bias = operands.third
    for axis in range(problem.rank):
        phases.count[SPATIAL + axis] = min(problem.axes[axis].stride, problem.axes[axis].size)
    while True:
        turned = backward
        for axis in range(problem.rank):
            select_phase(&turned, axis, at.start[SPATIAL + axis])
        for axis in range(0 if turned.taps else problem.rank):
            turned.problem.axes[axis].kernel = 1
        status = correlate(&turned)
        if status != DONE or not advance(at.start, &phases, SPATIAL, SPATIAL + problem.rank):
            return status


cdef Status conv_weight_backward(const Problem* problem, Operands* operands) noexcept nogil:
    cdef Correlation forward = correlation_of(
        problem, operands.second, operands.first, operands.result
    )
    if is_depthwise(problem):
        return depthwise_weight_backward(&forward)
    return dense_weight_backward(&forward)
