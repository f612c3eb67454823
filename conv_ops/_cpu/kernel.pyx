"""A request translated to C once, and callable on arrays many times."""

cimport cython
from libc.string cimport memcpy, memset

from .._addressed cimport AddressedKernel
from .argmax cimport pool_with_indices
from .convolve cimport conv, conv_transpose, conv_weight_backward
from .im2col cimport im2col
from .items cimport BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, i64
from .norms cimport lp_pool, lp_pool_backward
from .order cimport order_pool
from .parallel cimport BAD_INDEX, INTERRUPTED, NO_MEMORY, Status
from .pool cimport pool
from .problem cimport (
    CONSTANT, EDGE, FIXED, KERNEL, PADDED, REDUCE_LP, REDUCE_MAX, REDUCE_MEAN, REDUCE_MEDIAN,
    REDUCE_MIN, REDUCE_MODE, REDUCE_SUM, REFLECT, SYMMETRIC, VALID, WRAP, Axis, Driver, Operands,
    Problem,
)
from .scatter cimport max_pool_backward, max_unpool
from .shares cimport avg_pool_backward
from .spread cimport col2im

cdef extern from *:
    """
    #define pending_error() (-1)
    """
    # Tells Cython to raise the exception that a signal handler has left set.
    int pending_error() except -1

cdef enum:
    # Below this many bytes, a call is over sooner than another thread could take the GIL.
    LEAST_BYTES_WITHOUT_GIL = 32 * 1024

KINDS = {
    "bool": U8, "uint8": U8, "int8": I8, "uint16": U16, "int16": I16, "uint32": U32, "int32": I32,
    "uint64": U64, "int64": I64, "float16": F16, "bfloat16": BF16, "float32": F32, "float64": F64,
}
REDUCERS = {
    "sum": REDUCE_SUM, "mean": REDUCE_MEAN, "max": REDUCE_MAX,
    "sum_pool": REDUCE_SUM, "avg_pool": REDUCE_MEAN, "max_pool": REDUCE_MAX, "min_pool": REDUCE_MIN,
    "lp_pool": REDUCE_LP, "median_pool": REDUCE_MEDIAN, "mode_pool": REDUCE_MODE,
}
DIVISOR_RULES = {"valid": VALID, "padded": PADDED, "kernel": KERNEL}
PAD_MODES = {
    "constant": CONSTANT, "edge": EDGE, "reflect": REFLECT, "symmetric": SYMMETRIC, "wrap": WRAP,
}
DRIVERS = {
    "im2col": <size_t>im2col,
    "col2im": <size_t>col2im,
    **dict.fromkeys(("max_pool", "min_pool", "sum_pool", "avg_pool"), <size_t>pool),
    "lp_pool": <size_t>lp_pool,
    **dict.fromkeys(("median_pool", "mode_pool"), <size_t>order_pool),
    "max_pool_backward": <size_t>max_pool_backward,
    "avg_pool_backward": <size_t>avg_pool_backward,
    "lp_pool_backward": <size_t>lp_pool_backward,
    "max_unpool": <size_t>max_unpool,
    "conv": <size_t>conv,
    "conv_transpose": <size_t>conv_transpose,
    "conv_weight_backward": <size_t>conv_weight_backward,
}


cdef Problem problem_of(request):
    """Translate a request, which must outlive the result."""
    cdef Problem problem
    memset(&problem, 0, sizeof(problem))
    problem.rank = request.window.rank
    for number, axis in enumerate(request.window.axes):
        problem.axes[number] = Axis(
            axis.size, axis.windows, axis.kernel, axis.stride, axis.dilation, axis.before,
            axis.after, axis.low, axis.high, axis.adaptive,
        )
    problem.batch, problem.channels = request.batch, request.channels
    problem.filters, problem.groups = request.filters, request.groups
    problem.channels_last = request.channels_last
    if request.operation != "im2col":
        problem.kind = KINDS[request.dtype.name]
        problem.result_kind = KINDS[request.result_dtype.name]
    problem.is_bool, problem.itemsize = request.dtype.kind == "b", request.dtype.itemsize
    problem.reducer = REDUCERS.get(request.operation, REDUCERS[request.reduce])
    problem.divisor_rule = DIVISOR_RULES.get(request.divisor, FIXED)
    problem.divisor = request.divisor if problem.divisor_rule == FIXED else 1
    problem.p, problem.omit_nan = request.p, request.omit_nan
    problem.trusted_indices, problem.interruptible = request.trusted_indices, True
    layout = request.layout.encode()
    memcpy(problem.layout, <const char*>layout, 4)
    problem.pad_mode = PAD_MODES[request.pad_mode]
    if request.pad_value:
        pad_value = request.pad_value
        problem.pad_value = <const char*>pad_value
    return problem


@cython.final
cdef class CompiledKernel(AddressedKernel):
    cdef object request
    cdef Problem problem
    cdef Driver driver
    cdef int inputs
    cdef bint has_indices, holds_gil

    def __init__(self, request):
        self.request, self.problem = request, problem_of(request)
        self.driver = (
            pool_with_indices if request.indices else <Driver><size_t>DRIVERS[request.operation]
        )
        self.inputs, self.has_indices = len(request.inputs), request.indices
        self.operand_count = self.inputs + len(request.outputs)
        size = sum([operand.nbytes for operand in request.inputs + request.outputs])
        self.holds_gil = size < LEAST_BYTES_WITHOUT_GIL

    cdef int run(self, char** data) except -1:
        cdef Operands operands = Operands(data[0], NULL, NULL, data[self.inputs], NULL, -1)
        if self.inputs > 1:
            operands.second = data[1]
        if self.inputs > 2:
            operands.third = data[2]
        if self.has_indices:
            operands.indices = <i64*>data[self.inputs + 1]
        cdef Status status
        if self.holds_gil:
            status = self.driver(&self.problem, &operands)
        else:
            with nogil:
                status = self.driver(&self.problem, &operands)
        if status == INTERRUPTED:
            pending_error()
        elif status == BAD_INDEX:
            raise self.request.index_error(operands.bad_index)
        elif status == NO_MEMORY:
            raise MemoryError(
                f"{self.request.operation} could not allocate its working memory for kernel "
                f"{self.request.window.kernel}; free some memory, or pass a smaller array"
            )
        return 0
