from .items cimport i64
from .jobs cimport Exponent, Sweep
from .parallel cimport Status
from .problem cimport Operands, Problem

cdef struct Reduction:
    # One tap, from and to the work type.
    Sweep job
    # What happens to the data as it is first read: `job` with its kind and transform.
    Sweep reading
    # Whether results are divided by their divisors, or by their count of numbers.
    bint divides, divides_by_count
    # What `reading.power` points to, and what `root` does unless it is NULL.
    Exponent[2] exponents
    const Exponent* root
    # Whether results at the ends of the work type's range must be computed again, with scaling.
    bint rescues


cdef Status reduce_separably(
    const Problem* problem, const Reduction* how, Operands* operands
) noexcept nogil
cdef i64 longest_chain(const Problem* problem) noexcept nogil
