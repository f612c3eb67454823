// Number types and conversions. A program is this file, the constants that its plan chose,
// geometry.cuh, tiles.cuh, and then the files that the plan names.

#define DEVICE __device__ __forceinline__
// Two blocks to a multiprocessor leave a thread 128 registers. With more, ptxas spills.
#define KERNEL extern "C" __global__ void __launch_bounds__(BLOCK, 2)

#include <ptx.cuh>

using i64 = long long;
using u64 = unsigned long long;

struct Half {
    unsigned short bits;
};
struct Bfloat {
    unsigned short bits;
};

// A 128-bit total, in two's complement.
struct Wide {
    u64 low = 0, high = 0;

    Wide() = default;
    template <class T>
    DEVICE explicit Wide(T value)
        : low(u64(value)), high(T(-1) < 0 && i64(value) < 0 ? ~u64(0) : 0) {}

    DEVICE Wide operator+(Wide other) const {
        other.low += low;
        other.high += high + (other.low < low);
        return other;
    }
};

// An item of any dtype, for kernels that only move it.
template <class Unit, int COUNT>
struct Raw {
    Unit units[COUNT];
};

// One compile-time number for each axis.
template <i64... VALUES>
struct Constants {
    static DEVICE constexpr i64 at(int axis) {
        const i64 values[] = {VALUES...};
        return values[axis];
    }
};

template <class A, class B>
constexpr bool same = false;
template <class A>
constexpr bool same<A, A> = true;
template <class T>
constexpr bool is_float = same<T, float> || same<T, double>;

enum PadMode { CONSTANT, EDGE, REFLECT, SYMMETRIC, WRAP };

template <class To, class From>
DEVICE To bit_cast(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

DEVICE float infinity() { return bit_cast<float>(0x7f800000u); }
DEVICE float not_a_number() { return bit_cast<float>(0x7fc00000u); }

template <class T>
DEVICE constexpr T least(T a, T b) {
    return b < a ? b : a;
}
template <class T>
DEVICE constexpr T most(T a, T b) {
    return b > a ? b : a;
}

DEVICE unsigned short round_to_bfloat(float value) {
    const unsigned bits = bit_cast<unsigned>(value);
    return value != value ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
}

template <class To, class From>
DEVICE To convert(From value) {
    if constexpr (same<To, From>) return value;
    else if constexpr (same<From, Half>) return convert<To>(half_to_float(value.bits));
    else if constexpr (same<From, Bfloat>)
        return convert<To>(bit_cast<float>(unsigned(value.bits) << 16));
    else if constexpr (same<To, Half>) return Half{round_to_half(value)};
    else if constexpr (same<To, Bfloat>) return Bfloat{round_to_bfloat(float(value))};
    else return To(value);
}
