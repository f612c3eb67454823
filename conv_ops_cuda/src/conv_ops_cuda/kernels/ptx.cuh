// Single instructions that C++ cannot spell. Having them here spares users the CUDA headers.

DEVICE float half_to_float(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE unsigned short round_to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

DEVICE unsigned short round_to_half(double value) {
    unsigned short bits;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
    return bits;
}

// Returns `address`, and hides how it was worked out. The compiler would otherwise work it out
// again, in 64 bits, under the condition of every load that starts from it.
template <class T>
DEVICE const T* settled(const T* address) {
    asm("" : "+l"(address));
    return address;
}

// Within one unit in the last place.
DEVICE float rough_reciprocal(float value) {
    float result;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
    return result;
}

// Unlike fmaxf and fminf, these return NaN if either argument is NaN.
template <bool LARGEST>
DEVICE float extreme_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
    float result;
    if constexpr (LARGEST) asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    else asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
#else
    return (LARGEST ? b > a : b < a) || b != b ? b : a;
#endif
}
