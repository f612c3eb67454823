# Powers of vectors, as 2 ** (exponent * log2(base)), to within a few roundings.

from libc.math cimport INFINITY

from conv_ops._cpu.jobs cimport Exponent
from conv_ops._cpu.rows.simd cimport Real, Vec

cdef extern from *:
    """
    // log2((1 + s) / (1 - s)) / s in powers of s * s, and 2 ** x in powers of x.
    static const double LOG2_SERIES[10] = {
        2.8853900817779268, 0.9617966939259756, 0.5770780163555853, 0.4121985831111324,
        0.3205988979753252, 0.2623081892525388, 0.22195308321368667, 0.19235933878519512,
        0.16972882833987804, 0.15186263588304877,
    };
    static const double EXP2_SERIES[14] = {
        1.0, 0.6931471805599453, 0.24022650695910072, 0.05550410866482158, 0.009618129107628477,
        0.0013333558146428443, 0.0001540353039338161, 1.5252733804059841e-05,
        1.321548679014431e-06, 1.01780860092397e-07, 7.054911620801123e-09,
        4.4455382718708116e-10, 2.5678435993488206e-11, 1.3691488853904128e-12,
    };
    """
    const double* LOG2_SERIES
    const double* EXP2_SERIES


cdef inline int digits_of(Real like) noexcept nogil:
    """The bits after the point."""
    return 52 if Real is double else 23


cdef inline int bias_of(Real like) noexcept nogil:
    return 1023 if Real is double else 127


cdef inline Vec[Real] series(
    Vec[Real] x, const double* factors, int pairs, Real like
) noexcept nogil:
    """Sum the even and odd terms apart, so that neither waits for the other."""
    cdef Vec[Real] square = x * x
    cdef Vec[Real] even = x.all(factors[2 * pairs - 2]), odd = x.all(factors[2 * pairs - 1])
    cdef int pair
    for pair in range(pairs - 2, -1, -1):
        even = even * square + x.all(factors[2 * pair])
        odd = odd * square + x.all(factors[2 * pair + 1])
    return even + odd * x


cdef inline Vec[Real] nearest_whole(Vec[Real] x, Real like) noexcept nogil:
    cdef Vec[Real] shift = x.all(1.5 * 2.0 ** digits_of(like))
    return (x + shift) - shift


cdef inline Vec[Real] two_to_the(Vec[Real] whole, Real like) noexcept nogil:
    return (whole + whole.all(2.0 ** digits_of(like) + bias_of(like))).shifted_up(digits_of(like))


cdef inline Vec[Real] within(Vec[Real] x, Real limit) noexcept nogil:
    return x.larger(x.all(-limit)).smaller(x.all(limit))


cdef Vec[Real] any_power(Vec[Real] base, const Exponent* exponent, Real like) noexcept nogil:
    cdef int digits = digits_of(like), bias = bias_of(like), others = 8 * sizeof(Real) - digits
    cdef Vec[Real] x, octave, s, exact, rest, whole, half
    cdef Vec[Real] one = x.all(1), root_two = x.all(2.0 ** 0.5)
    cdef Vec[Real] tiny = x.all(2.0 ** (1 - bias)), shift = x.all(2.0 ** digits)
    # Split the base into 2 ** octave times an x within half an octave of 1.
    x = tiny.if_above(base, base * shift, base)
    octave = (x.shifted_down(digits) ^ shift) - shift
    octave = octave - tiny.if_above(base, x.all(bias + digits), x.all(bias))
    x = x.shifted_up(others).shifted_down(others) ^ one
    octave = x.if_above(root_two, octave + one, octave)
    x = x.if_above(root_two, x * x.all(0.5), x)
    s = (x - one) / (x + one)
    s = s * x.all(exponent.value) * series(s * s, LOG2_SERIES, 5 if Real is double else 2, like)
    # The large part of the product is exact, so no digit is lost however large the base is.
    exact, rest = octave * x.all(exponent.head), octave * x.all(exponent.tail) + s
    whole = nearest_whole(within(exact + rest, <Real>(2 * bias - 4)), like)
    rest = within((exact - whole) + rest, <Real>1)
    half = nearest_whole(whole * x.all(0.5), like)
    x = series(rest, EXP2_SERIES, 7 if Real is double else 4, like)
    x = x * two_to_the(half, like) * two_to_the(whole - half, like)
    # 0, infinity and NaN are their own powers, or those of their reciprocals.
    s = base if exponent.value > 0 else one / base
    return base.if_above(x.all(0), x.all(INFINITY).if_above(base, x, s), s)


cdef inline Vec[Real] whole_power(Vec[Real] base, int whole, Real like) noexcept nogil:
    cdef Vec[Real] power = base
    cdef int _turn
    for _turn in range(1, abs(whole)):
        power = power * base
    return power if whole > 0 else base.all(1) / power


cdef inline Vec[Real] raised(Vec[Real] base, const Exponent* exponent, Real like) noexcept nogil:
    """Raise a base that is not negative to an exponent other than 0."""
    if exponent.whole:
        return whole_power(base, exponent.whole, like)
    return base.sqrt() if exponent.value == 0.5 else any_power(base, exponent, like)
