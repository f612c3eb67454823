from .items cimport i64
from .jobs cimport Sweep
from .problem cimport MOST_AXES, Problem
from .tiling cimport Block, Order, Tiling, View

# Windows that can be read with no bounds: tap j of an axis lies j * tap_strides[axis] further on.
cdef struct Stencil:
    View windows
    i64[MOST_AXES] tap_strides

cdef struct Staging:
    const Problem* problem
    View image
    # The size of a staged item, and the one that fills constant padding; NULL is zeros.
    i64 itemsize
    const char* fill
    # If not NULL, the sweep that converts the image's items to staged ones.
    const Sweep* conversion
    # An axis holds either a range of positions, or one row of windows per tap.
    bint[MOST_AXES] by_tap
    # The layout of the buffer, whose `data` is unset, and its size with slack for loads.
    Stencil stencil
    i64 size

# Which cells of a thread's buffer hold padding now. It starts as zeros.
cdef struct Staged:
    i64[MOST_AXES][3] padding


cdef void plan_staging(
    Staging* staging, Tiling* tiling, Order buffer_order, double budget, double cost
) noexcept nogil
cdef Stencil stage(
    const Staging* staging, Staged* staged, char* buffer, const Block* windows
) noexcept nogil
cdef Stencil stencil_in_image(
    const Problem* problem, const View* image, const Block* windows
) noexcept nogil
cdef void list_taps(const Problem* problem, const i64* tap_strides, i64* offsets) noexcept nogil
