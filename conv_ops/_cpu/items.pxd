# Item types, and small integer helpers.

from libc.stdint cimport int64_t

ctypedef int64_t i64

cdef extern from "items.h" nogil:
    ctypedef long long i128 "__int128"

    enum:
        U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64

    i64 size_of(int kind)
    double read_real(const char* item, int kind)
    i128 read_integer(const char* item, int kind)
    void write_real(char* item, int kind, double value)
    void write_integer(char* item, int kind, i128 value)

# One item of any kind.
cdef union Item:
    char[8] bytes
    i64 bits


cdef inline bint is_real(int kind) noexcept nogil:
    return kind >= F16


cdef inline bint is_signed(int kind) noexcept nogil:
    return is_real(kind) or kind % 2


cdef inline i64 floor_div(i64 a, i64 b) noexcept nogil:
    """Divide by a positive `b`. It is usually 1, and division is slow."""
    if b == 1:
        return a
    return a // b if a >= 0 else -((b - 1 - a) // b)


cdef inline i64 ceil_div(i64 a, i64 b) noexcept nogil:
    return -floor_div(-a, b)


cdef inline i64 clamp(i64 value, i64 low, i64 high) noexcept nogil:
    return max(low, min(value, high))


cdef inline i64 gcd(i64 a, i64 b) noexcept nogil:
    while b > 1:
        a, b = b, a % b
    return 1 if b else a


cdef inline i64 repeat_list(i64* offsets, i64 listed, i64 count, i64 stride) noexcept nogil:
    """Put a loop outside those that `offsets` lists, and return how many it then holds."""
    cdef i64 turn, inner
    for turn in range(1, count):
        for inner in range(listed):
            offsets[turn * listed + inner] = offsets[inner] + turn * stride
    return listed * count
