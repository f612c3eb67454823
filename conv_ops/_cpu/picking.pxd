from .jobs cimport Sweep
from .parallel cimport Status
from .pick_tables cimport Packing
from .problem cimport MOST_AXES, Operands, Problem
from .sources cimport Sources
from .items cimport i64
from .tiling cimport Tiling, View

cdef enum:
    # On less, making the tables takes longer than they save.
    LEAST_PICKED_ITEMS = 16384

cdef struct Picking:
    const Problem* problem
    Sources[MOST_AXES] lines
    Packing packing
    Sweep job
    View src, dst
    # A factor of every divisor, or 0 for no division.
    double divisor
    Tiling tiling
    i64 most_taps, chunk_rows, chunk_planes, src_ahead, stream_advance
    # Offsets in the scratch.
    i64 rows, offsets, table


cdef double plan_pool_picks(
    Picking* plan, const Problem* problem, const Sweep* reading, bint divides, Operands* operands
) noexcept nogil
cdef double plan_fold_picks(
    Picking* plan, const Problem* problem, const Sweep* job, Operands* operands
) noexcept nogil
cdef Status run_picks(Picking* plan) noexcept nogil
