# From items to the keys that order them, and from one key or the mean of two back to an item.

from libc.math cimport INFINITY
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memset

from conv_ops._cpu.items cimport F16, F32, F64, i64, is_real, is_signed, size_of
from conv_ops._cpu.jobs cimport Span
from conv_ops._cpu.order_jobs cimport Coding, Encode, Key, highest_key
from conv_ops._cpu.rows.simd cimport VECTOR_BYTES, Real, Vec


cdef inline Key integer_flip(int kind, Key like) noexcept nogil:
    """The bits in which an integer differs from its key."""
    if is_signed(kind) == (sizeof(Key) > 1):
        return 0
    return <Key>(<size_t>1 << (8 * sizeof(Key) - 1))


cdef inline Key infinity_bits(int kind, Key like) noexcept nogil:
    cdef int fraction = 52 if kind == F64 else 23 if kind == F32 else 10 if kind == F16 else 7
    return <Key>(<i64>highest_key(like) >> fraction << fraction)


cdef inline bint exceeds_infinity(Coding coding, Vec[Key] magnitude, Key like) noexcept nogil:
    return (magnitude.all(infinity_bits(coding.kind, like)) - magnitude).any_negative()


cdef inline Vec[Key] real_key(Vec[Key] bits, bint merges_zeros, Key like) noexcept nogil:
    cdef Vec[Key] sign = bits.shifted_down(8 * sizeof(Key) - 1)
    return (bits ^ (sign & bits.all(highest_key(like)))) + (sign & bits.all(merges_zeros))


cdef bint encode_items(Coding coding, Key* items, i64 count, Key like) noexcept nogil:
    """Turn whole vectors of items into keys, and return whether any is NaN."""
    cdef Vec[Key] v, size, top = v.all(highest_key(like)), largest = v.all(0)
    cdef Vec[Key] infinity = v.all(infinity_bits(coding.kind, like))
    cdef i64 done = 0
    if Key is not uint8_t and is_real(coding.kind):
        while done < count:
            v = v.load(items + done)
            size = v & top
            largest = largest.larger(size)
            size.if_above(infinity, top, real_key(v, coding.merges_zeros, like)).store(items + done)
            done += v.lanes()
        return exceeds_infinity(coding, largest, like)
    while done < count and integer_flip(coding.kind, like):
        (v.load(items + done) ^ v.all(integer_flip(coding.kind, like))).store(items + done)
        done += v.lanes()
    return False


cdef void encode(const Span* span, void* argument) noexcept nogil:
    cdef Encode* job = <Encode*>argument
    cdef i64 size = size_of(job.coding.kind)
    memset(span.dst + span.width * size, 0, VECTOR_BYTES)
    if size == 1:
        job.found_nan = encode_items(job.coding, <uint8_t*>span.dst, span.width, <uint8_t>0)
    elif size == 2:
        job.found_nan = encode_items(job.coding, <int16_t*>span.dst, span.width, <int16_t>0)
    elif size == 4:
        job.found_nan = encode_items(job.coding, <int32_t*>span.dst, span.width, <int32_t>0)
    else:
        job.found_nan = encode_items(job.coding, <int64_t*>span.dst, span.width, <int64_t>0)


cdef inline Vec[Key] real_bits(Vec[Key] key, bint merges_zeros, Key like) noexcept nogil:
    cdef Vec[Key] sign = key.shifted_down(8 * sizeof(Key) - 1)
    return (key - (sign & key.all(merges_zeros))) ^ (sign & key.all(highest_key(like)))


cdef inline Vec[Real] real_mean(Vec[Real] a, Vec[Real] b, Real like) noexcept nogil:
    cdef Vec[Real] half = a.all(0.5), total = a + b
    return total.abs().if_equal(a.all(INFINITY), a * half + b * half, total * half)


cdef void mean_of_halves(char* a, const char* b, int kind) noexcept nogil:
    """Replace a vector of 16-bit reals at `a` with their means with those at `b`."""
    cdef Vec[float] v
    cdef int half, done
    for half in range(2):
        done = half * VECTOR_BYTES // 2
        v = real_mean(v.load_as(a + done, kind), v.load_as(b + done, kind), <float>0)
        v.scatter(a + done, kind, 1, v.lanes())


cdef inline Vec[Key] decoded(
    Coding coding, bint paired, Vec[Key] a, Vec[Key] b, Key like
) noexcept nogil:
    """Return the item of key `a`, or if `paired` the mean of the two keys' items."""
    cdef Vec[float] floats
    cdef Vec[double] doubles
    cdef char[64] first, second
    if Key is uint8_t or not is_real(coding.kind):
        if paired:
            b, a = a ^ b, (a & b) + (a ^ b).shifted_down(1)
            # Half way rounds to even.
            a = a + (a & b & a.all(1))
        return a ^ a.all(integer_flip(coding.kind, like))
    a = real_bits(a, coding.merges_zeros, like)
    if not paired:
        return a
    a.store(first)
    real_bits(b, coding.merges_zeros, like).store(second)
    if Key is int32_t:
        real_mean(floats.load(first), floats.load(second), <float>0).store(first)
    elif Key is int64_t:
        real_mean(doubles.load(first), doubles.load(second), <double>0).store(first)
    else:
        mean_of_halves(first, second, coding.kind)
    return a.load(first)
