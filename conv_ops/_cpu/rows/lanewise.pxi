# The arithmetic that reducers apply to whole vectors.

from conv_ops._cpu.jobs cimport (
    ABSOLUTE, COUNT, MAX, MAX_OMITTING_NAN, POWER, QUOTIENT, SQUARE, SUM, Sweep,
)
from conv_ops._cpu.rows.simd cimport Real, Vec, Work


cdef inline Vec[Work] combine(int op, Vec[Work] a, Vec[Work] b, Work zero) noexcept nogil:
    if op == SUM:
        return a + b
    if Work in Real:
        if op == MAX_OMITTING_NAN:
            return a.if_nan(b, b.larger(a))
        if op != MAX:
            return a / b if op == QUOTIENT else b.if_equal(b.all(zero), b.all(zero), a / b)
    return a.maximum(b)


cdef inline Vec[Work] transformed(const Sweep* job, Vec[Work] v, Work zero) noexcept nogil:
    cdef Vec[Work] power
    if Work in Real:
        if job.transform == COUNT:
            return v.if_nan(v.all(zero), v.all(1))
        if job.zero_nans:
            v = v.if_nan(v.all(zero), v)
        if job.transform == SQUARE:
            return v * v
        if job.transform == ABSOLUTE:
            return v.abs()
        if job.transform == POWER:
            power = raised(v.abs(), job.power, zero)
            if Work is float:
                # Only zeros may give a norm of 0, so that an underflow shows in the result.
                return v.if_equal(v.all(zero), power, v.all(2.0 ** -126).larger(power))
            return power
    return v
