# Prepare exponents for the row kernels' powers.

from libc.math cimport INFINITY, fabs, fma

from .jobs cimport Exponent

cdef enum:
    # Up to this, an integer power is a few multiplications.
    LARGEST_WHOLE_EXPONENT = 8


cdef inline bint is_moderate(double p) noexcept nogil:
    """Whether unscaled powers serve a norm. A smaller p rounds them all to nearly 1."""
    return 1 / 64.0 <= p <= 2.0 ** 20 or p == INFINITY


cdef inline Exponent exponent_of(double value) noexcept nogil:
    # Twelve bits, so that its product with an octave is exact even in a float.
    cdef double head = value * (2.0 ** 41 + 1)
    head -= head - value
    cdef int whole = <int>value if fabs(value) <= LARGEST_WHOLE_EXPONENT else 0
    return Exponent(value, head, value - head, whole if whole == value else 0)


cdef inline Exponent reciprocal_of(double value) noexcept nogil:
    cdef Exponent exponent = exponent_of(1 / value)
    exponent.tail += fma(-exponent.value, value, 1) / value
    if exponent.tail:
        exponent.whole = 0
    return exponent
