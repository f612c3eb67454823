// The item types that kernels know, and reading or writing one item of any of them.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#define CONV_INLINE inline __attribute__((always_inline))

enum Kind { U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64 };

#define CONV_PLAIN_KINDS(X)                                                            \
    X(U8, uint8_t) X(I8, int8_t) X(U16, uint16_t) X(I16, int16_t) X(U32, uint32_t) \
    X(I32, int32_t) X(U64, uint64_t) X(I64, int64_t) X(F32, float) X(F64, double)

static CONV_INLINE int64_t size_of(int kind) {
    return kind <= I64 ? 1 << kind / 2 : kind <= BF16 ? 2 : kind == F32 ? 4 : 8;
}

template <class To, class From> static CONV_INLINE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// The half-precision conversions take one uint32_t and float, or vectors of them.
template <class Real, class Bits> static CONV_INLINE Real from_f16(Bits half) {
    Bits shifted = (half & 0x7fff) << 13;
    Bits normal = shifted + (112 << 23);
    Bits subnormal = bit_cast<Bits>(bit_cast<Real>(normal + (1 << 23)) - 0x1p-14f);
    Bits bits = shifted >= 31u << 23 ? shifted | 0x7f800000 : shifted < 1u << 23 ? subnormal : normal;
    return bit_cast<Real>(bits | (half & 0x8000) << 16);
}

template <class Bits, class Real> static CONV_INLINE Bits to_f16(Real value) {
    Bits all = bit_cast<Bits>(value), bits = all & 0x7fffffff;
    Bits normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    // Adding a half leaves just a subnormal's digits, rounded to even.
    Bits subnormal = bit_cast<Bits>(bit_cast<Real>(bits) + 0.5f) & 0x7ff;
    Bits half = bits < 113u << 23 ? subnormal : normal > 0x7c00u ? Bits{} + 0x7c00 : normal;
    return (bits > 0x7f800000u ? Bits{} + 0x7e00 : half) | (all >> 16 & 0x8000);
}

template <class Bits, class Real> static CONV_INLINE Bits to_bf16(Real value) {
    Bits bits = bit_cast<Bits>(value);
    return value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static CONV_INLINE double read_real(const char* item, int kind) {
    if (kind == F32) return *(const float*)item;
    switch (kind) {
#define CONV_CASE(KIND, T) case KIND: return *(const T*)item;
        CONV_PLAIN_KINDS(CONV_CASE)
#undef CONV_CASE
    }
    uint32_t half = *(const uint16_t*)item;
    return kind == F16 ? from_f16<float>(half) : bit_cast<float>(half << 16);
}

static CONV_INLINE __int128 read_integer(const char* item, int kind) {
    if (kind == U64) return *(const uint64_t*)item;
    return kind == I64 ? *(const int64_t*)item : (int64_t)read_real(item, kind);
}

// Keeps the low bits, so it wraps as NumPy's integers do.
static CONV_INLINE void write_integer(char* item, int kind, __int128 value) {
    switch (size_of(kind)) {
        case 1: *(uint8_t*)item = value; break;
        case 2: *(uint16_t*)item = value; break;
        case 4: *(uint32_t*)item = value; break;
        default: *(uint64_t*)item = value;
    }
}

static CONV_INLINE void write_real(char* item, int kind, double value) {
    if (kind == F32) *(float*)item = value;
    else if (kind == F64) *(double*)item = value;
    else if (kind == F16) *(uint16_t*)item = to_f16<uint32_t>((float)value);
    else *(uint16_t*)item = to_bf16<uint32_t>((float)value);
}
