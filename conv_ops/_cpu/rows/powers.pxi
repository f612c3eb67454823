# Powers of vectors of doubles, as 2 ** (exponent * log2(base)), to within a few roundings.

from libc.math cimport INFINITY

from conv_ops._cpu.jobs cimport Exponent
from conv_ops._cpu.rows.simd cimport Vec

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


cdef inline Vec[double] series(Vec[double] x, const double* factors, int pairs) noexcept nogil:
    """Sum the even and odd terms apart, so that neither waits for the other."""
    cdef Vec[double] square = x * x
    cdef Vec[double] even = x.all(factors[2 * pairs - 2]), odd = x.all(factors[2 * pairs - 1])
    cdef int pair
    for pair in range(pairs - 2, -1, -1):
        even = even * square + x.all(factors[2 * pair])
        odd = odd * square + x.all(factors[2 * pair + 1])
    return even + odd * x


cdef inline Vec[double] nearest_whole(Vec[double] x) noexcept nogil:
    return (x + x.all(1.5 * 2.0 ** 52)) - x.all(1.5 * 2.0 ** 52)


cdef inline Vec[double] two_to_the(Vec[double] whole) noexcept nogil:
    return (whole + whole.all(2.0 ** 52 + 1023)).shifted_up(52)


cdef Vec[double] any_power(Vec[double] base, const Exponent* exponent) noexcept nogil:
    cdef Vec[double] one = base.all(1), tiny = base.all(2.0 ** -1022), magic = base.all(2.0 ** 52)
    cdef Vec[double] x, octave, s, exact, rest, whole, half, root_two = base.all(2.0 ** 0.5)
    # Split the base into 2 ** octave times an x within half an octave of 1.
    x = tiny.if_above(base, base * x.all(2.0 ** 54), base)
    octave = (x.shifted_down(52) ^ magic) - magic
    octave = octave - tiny.if_above(base, x.all(1023 + 54), x.all(1023))
    x = x.shifted_up(12).shifted_down(12) ^ one
    octave = x.if_above(root_two, octave + one, octave)
    x = x.if_above(root_two, x * x.all(0.5), x)
    s = (x - one) / (x + one)
    # The large part of the product is exact, so no digit is lost however large the base is.
    exact = octave * x.all(exponent.head)
    rest = octave * x.all(exponent.tail) + s * series(s * s, LOG2_SERIES, 5) * x.all(exponent.value)
    whole = nearest_whole((exact + rest).larger(x.all(-2000)).smaller(x.all(2000)))
    rest = ((exact - whole) + rest).larger(x.all(-1)).smaller(one)
    half = nearest_whole(whole * x.all(0.5))
    x = series(rest, EXP2_SERIES, 7) * two_to_the(half) * two_to_the(whole - half)
    # 0, infinity and NaN are their own powers, or those of their reciprocals.
    s = base if exponent.value > 0 else one / base
    return base.if_above(x.all(0), x.all(INFINITY).if_above(base, x, s), s)


cdef inline Vec[double] raised(Vec[double] base, const Exponent* exponent) noexcept nogil:
    """Raise a base that is not negative to an exponent other than 0."""
    cdef int whole = exponent.whole, bit = 1
    cdef Vec[double] power = base
    if not whole:
        return base.sqrt() if exponent.value == 0.5 else any_power(base, exponent)
    while 2 * bit <= abs(whole):
        bit *= 2
    while bit > 1:
        bit //= 2
        power = power * power * base if abs(whole) & bit else power * power
    return power if whole > 0 else base.all(1) / power
