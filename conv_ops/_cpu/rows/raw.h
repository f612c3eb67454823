// The compiler's own vectors: their width here, shuffles, conversions and short copies.
#pragma once

#include <type_traits>
#include <utility>

#include "../items.h"

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#if defined(__AVX512BW__)
#define VECTOR_BYTES 64
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define X86(name) _mm256_##name
#else
#define VECTOR_BYTES 16
#if defined(__SSE2__)
#define X86(name) _mm_##name
#endif
#endif

#define MASKED_STORES (VECTOR_BYTES == 64)
#if VECTOR_BYTES == 64 || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif
// Into the second-level cache, and into the first.
#define prefetch(address) __builtin_prefetch(address, 0, 2)
#define prefetch_near(address) __builtin_prefetch(address, 0, 3)
#define CONV_OUTLINE __attribute__((noinline))
#define usually(condition) __builtin_expect(!!(condition), 1)
#define rarely(condition) __builtin_expect(!!(condition), 0)

template <class T, int N> struct Lanes { typedef T type __attribute__((vector_size(N * sizeof(T)))); };
template <class T, int N> using Raw = typename Lanes<T, N>::type;
template <int Bytes> using Signed = std::conditional_t<Bytes == 1, int8_t,
    std::conditional_t<Bytes == 2, int16_t, std::conditional_t<Bytes == 4, int32_t, int64_t>>>;

template <class V> static CONV_INLINE V read_raw(const void* from) {
    V value;
    memcpy(&value, from, sizeof value);
    return value;
}

// Lane i of the result is lane pick(i) of a and b joined.
template <class V, class Pick, int... I>
static CONV_INLINE V shuffle(V a, V b, Pick pick, std::integer_sequence<int, I...>) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, pick(I)...);
#else
    return __builtin_shuffle(a, b, Raw<Signed<sizeof a[0]>, sizeof...(I)>{pick(I)...});
#endif
}

template <class V, class Pick> static CONV_INLINE V shuffle(V a, V b, Pick pick) {
    return shuffle(a, b, pick, std::make_integer_sequence<int, sizeof a / sizeof a[0]>{});
}

// GCC converts lane by lane wherever an item grows or shrinks more than twofold.
template <class To, class From, int N> static CONV_INLINE Raw<To, N> convert(Raw<From, N> value) {
    using Ints [[maybe_unused]] = Raw<int32_t, N>;
    constexpr bool from_small = sizeof(From) < 4, to_small = sizeof(To) < 4;
    if constexpr (from_small && !to_small && !std::is_same_v<To, int32_t>) {
        return convert<To, int32_t, N>(convert<int32_t, From, N>(value));
    } else if constexpr (to_small && !from_small && !std::is_same_v<From, int32_t>) {
        return convert<To, int32_t, N>(convert<int32_t, From, N>(value));
#if defined(__AVX2__)
    } else if constexpr (from_small && !to_small && N >= 4) {
        auto narrow = [&] {
            if constexpr (sizeof value == 4) return _mm_cvtsi32_si128(bit_cast<int32_t>(value));
            else if constexpr (sizeof value == 8) return _mm_cvtsi64_si128(bit_cast<int64_t>(value));
            else return (Raw<long long, sizeof value / 8>)value;
        }();
#define CONV_WIDEN(PREFIX) \
        if constexpr (std::is_same_v<From, uint8_t>) return (Ints)PREFIX##_cvtepu8_epi32(narrow); \
        else if constexpr (std::is_same_v<From, int8_t>) return (Ints)PREFIX##_cvtepi8_epi32(narrow); \
        else if constexpr (std::is_same_v<From, uint16_t>) return (Ints)PREFIX##_cvtepu16_epi32(narrow); \
        else return (Ints)PREFIX##_cvtepi16_epi32(narrow);
        if constexpr (N == 4) { CONV_WIDEN(_mm) }
        else if constexpr (N == 8) { CONV_WIDEN(_mm256) }
        else { CONV_WIDEN(_mm512) }
#undef CONV_WIDEN
    } else if constexpr (std::is_same_v<From, int32_t> && N * sizeof(To) == VECTOR_BYTES && sizeof(To) == 8) {
        auto half = (Raw<long long, N / 2>)value;
        if constexpr (std::is_same_v<To, double>) return X86(cvtepi32_pd)(half);
        else return (Raw<To, N>)X86(cvtepi32_epi64)(half);
    } else if constexpr (std::is_same_v<From, int32_t> && sizeof(To) == 1 && N * 8 == VECTOR_BYTES) {
#if VECTOR_BYTES == 64
        return bit_cast<Raw<To, N>>(_mm_cvtsi128_si64(_mm256_cvtepi32_epi8((__m256i)value)));
#else
        return bit_cast<Raw<To, N>>(_mm_cvtsi128_si32(_mm_shuffle_epi8((__m128i)value, _mm_set1_epi32(0x0c080400))));
#endif
#endif
#if VECTOR_BYTES == 64
    } else if constexpr (sizeof value == 64 && sizeof(From) == 4 && sizeof(To) == 1) {
        return (Raw<To, N>)_mm512_cvtepi32_epi8((__m512i)value);
    } else if constexpr (N == 8 && std::is_same_v<From, float> && std::is_same_v<To, double>) {
        return _mm512_cvtps_pd(value);
#elif VECTOR_BYTES == 32
    } else if constexpr (sizeof value == 32 && sizeof(From) == 4 && sizeof(To) == 1) {
        __m256i low = _mm256_shuffle_epi8((__m256i)value, _mm256_set1_epi32(0x0c080400));
        __m128i both = _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
        return bit_cast<Raw<To, N>>(_mm_cvtsi128_si64(both));
    } else if constexpr (N == 4 && std::is_same_v<From, float> && std::is_same_v<To, double>) {
        return _mm256_cvtps_pd(value);
#endif
    } else if constexpr (sizeof(From) * sizeof(To) == 4 && sizeof(From) != 2) {
        return __builtin_convertvector(__builtin_convertvector(value, Raw<int16_t, N>), Raw<To, N>);
    } else {
        return __builtin_convertvector(value, Raw<To, N>);
    }
}

// Copies Bytes to 2 * Bytes bytes as two moves that may overlap.
template <int Bytes> static CONV_INLINE void copy_ends(char* to, const char* from, int64_t size) {
    using Chunk = Raw<char, Bytes>;
    Chunk head = read_raw<Chunk>(from), tail = read_raw<Chunk>(from + size - Bytes);
    memcpy(to, &head, Bytes);
    memcpy(to + size - Bytes, &tail, Bytes);
}

// Copies `size` bytes, which is from `least` to twice that; `least` is a power of two.
static CONV_INLINE void copy_short(char* to, const char* from, int64_t size, int64_t least) {
    if (least >= 32 && VECTOR_BYTES >= 64) copy_ends<32>(to, from, size);
    else if (least >= 16 && VECTOR_BYTES >= 32) copy_ends<16>(to, from, size);
    else if (least >= 8) copy_ends<8>(to, from, size);
    else if (least >= 4) copy_ends<4>(to, from, size);
    else if (least >= 2) copy_ends<2>(to, from, size);
    else *to = *from;
}

template <class T, int N>
static CONV_INLINE void transpose_lanes(T* to, int64_t to_row, const T* from, int64_t from_row) {
    Raw<T, N> rows[N], next[N];
#pragma GCC unroll 16
    for (int i = 0; i < N; i++) rows[i] = read_raw<Raw<T, N>>((const char*)from + i * from_row);
#pragma GCC unroll 4
    for (int round = 1; round < N; round *= 2) {
#pragma GCC unroll 8
        for (int i = 0; i < N / 2; i++) {
            auto a = rows[i], b = rows[i + N / 2];
            next[2 * i] = shuffle(a, b, [](int l) { return l / 2 + l % 2 * N; });
            next[2 * i + 1] = shuffle(a, b, [](int l) { return N / 2 + l / 2 + l % 2 * N; });
        }
#pragma GCC unroll 16
        for (int i = 0; i < N; i++) rows[i] = next[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < N; i++) memcpy((char*)to + i * to_row, &rows[i], sizeof rows[i]);
}

// Transposes a square of 16 bytes a side or, for items of 4 bytes or more, of a whole vector.
template <class T>
static CONV_INLINE void transpose_square(T* to, int64_t to_row, const T* from, int64_t from_row, int side) {
    if constexpr (sizeof(T) >= 4)
        if (side * sizeof(T) > 16) return transpose_lanes<T, VECTOR_BYTES / sizeof(T)>(to, to_row, from, from_row);
    transpose_lanes<T, 16 / sizeof(T)>(to, to_row, from, from_row);
}
