// One vector type for every instruction set: loads, stores, conversions and lane-wise operations.
// The algorithms that use it are in Cython.
#pragma once

#include "raw.h"

// Room for one vector of any type. Cython cannot declare an array of fused ones.
using Memory = Raw<char, VECTOR_BYTES>;

template <class T> struct Vec {
    static constexpr int N = VECTOR_BYTES / sizeof(T);
    static constexpr bool is_real = std::is_floating_point_v<T>;
    // Only these work types ever hold another kind of item.
    static constexpr bool converts = is_real || sizeof(T) == 8;
    static constexpr int own = is_real ? (sizeof(T) == 4 ? F32 : F64)
                             : sizeof(T) == 1 ? U8 : sizeof(T) == 2 ? I16 : sizeof(T) == 4 ? I32 : I64;
    using V = Raw<T, N>;
    using Bits = Raw<Signed<sizeof(T)>, N>;
    using Floats = Raw<float, N>;
    using Words = Raw<uint32_t, N>;
    using Order = std::make_integer_sequence<int, N>;
    V v;

    static CONV_INLINE int lanes() { return N; }
    static CONV_INLINE int kind() { return own; }
    static CONV_INLINE Vec all(T value) { return {(V)(Bits{} + bit_cast<Signed<sizeof(T)>>(value))}; }
    static CONV_INLINE Vec ramp() { return {generate([](int i) { return i; }, Order{})}; }
    static CONV_INLINE Vec load(const void* from) { return {read_raw<V>(from)}; }
    // Reads `count` items and no more. The other lanes are 0.
    static CONV_INLINE Vec load_first(const char* from, int64_t count) {
#if MASKED_STORES
        return {(V)_mm512_maskz_loadu_epi8(_bzhi_u64(-1, count * sizeof(T)), from)};
#else
        if (__builtin_expect(count == N, 1)) return load(from);
        alignas(VECTOR_BYTES) char items[VECTOR_BYTES] = {};
        copy_short(items, from, count * sizeof(T), count * sizeof(T));
        return load(items);
#endif
    }

    // Reads N items of `kind`.
    static CONV_INLINE Vec load_as(const char* from, int kind) {
        if constexpr (converts) switch (kind) {
#define CONV_CASE(KIND, S) case KIND: return {convert<T, S, N>(read_raw<Raw<S, N>>(from))};
            CONV_PLAIN_KINDS(CONV_CASE)
#undef CONV_CASE
            default:
                if constexpr (is_real) {
                    auto halves = read_raw<Raw<uint16_t, N>>(from);
                    return {convert<T, float, N>(widen(halves, kind))};
                }
        }
        return load(from);
    }

    // Reads item `phase` of every `step`, for a step of 1 to 4, and so touches N * step items.
    static CONV_INLINE Vec load_every(const char* from, int64_t step, int phase = 0) {
        auto part = [from](int i) { return read_raw<V>(from + i * VECTOR_BYTES); };
        auto half = [](V a, V b, int odd) {
            return odd ? shuffle(a, b, [](int i) { return 2 * i + 1; }) : shuffle(a, b, [](int i) { return 2 * i; });
        };
        if (step == 1) return {part(0)};
        if (step == 2) return {half(part(0), part(1), phase)};
        if (step == 4) return {half(half(part(0), part(1), phase % 2), half(part(2), part(3), phase % 2), phase / 2)};
        V a = part(0), b = part(1), c = part(2);
        return {phase == 0 ? third<0>(a, b, c) : phase == 1 ? third<1>(a, b, c) : third<2>(a, b, c)};
    }

    // Deals out the first `ways` of a, b, c and d lane by lane, and returns vector `part` of that.
    static CONV_INLINE Vec interleaved(int ways, int part, Vec a, Vec b, Vec c, Vec d) {
#define CONV_CASE(WAYS, PART) if (ways == WAYS && part == PART) return {dealt<WAYS, PART>(a.v, b.v, c.v, d.v)};
        CONV_CASE(2, 0) CONV_CASE(2, 1) CONV_CASE(3, 0) CONV_CASE(3, 1) CONV_CASE(3, 2)
        CONV_CASE(4, 0) CONV_CASE(4, 1) CONV_CASE(4, 2)
#undef CONV_CASE
        return {dealt<4, 3>(a.v, b.v, c.v, d.v)};
    }

    // One bit for each lane in [start, stop).
    static CONV_INLINE uint64_t lanes_between(int64_t start, int64_t stop) {
        return start < stop ? ~uint64_t{} >> (64 - (stop - start)) << start : 0;
    }

    // Reads at least `count` items of `kind`, `step` apart, but none outside [begin, end).
    static CONV_OUTLINE Vec gather(
        const char* from, int kind, int64_t step, int64_t count, const char* begin, const char* end
    ) {
        int64_t size = size_of(kind);
        if (step >= 0 && from >= begin && end - from >= (step ? N * step : 1) * size) {
            if (kind == own) {
                if (step == 0) return all(*(const T*)from);
                if (step <= 4) return load_every(from, step);
                if (count == N && N <= 16)
                    return {generate([=](int i) { return ((const T*)from)[i * step]; }, Order{})};
            }
            if (step == 1) count = 0;
        }
        alignas(64) char items[N * 8];
        if (count) {
            each_size(size, [&](auto item) {
                if (count == N && step >= 0 && from >= begin && end - from > (N - 1) * step * size) {
                    // Stored one by one, the items could not be loaded until all had reached the cache.
                    Raw<decltype(item), N> lanes = {};
#pragma GCC unroll 64
                    for (int i = 0; i < N; i++) lanes[i] = read_raw<decltype(item)>(from + i * step * sizeof item);
                    memcpy(items, &lanes, sizeof lanes);
                    return;
                }
                memset(items, 0, N * sizeof item);
                for (int64_t i = 0; i < count; i++) {
                    const char* at = from + i * step * size;
                    if (at >= begin && at < end) memcpy(items + i * size, at, sizeof item);
                }
            });
        }
        return load_as(count ? items : from, kind);
    }

    CONV_INLINE void store(void* to) const { memcpy(to, &v, VECTOR_BYTES); }
    CONV_INLINE void store_first(char* to, int64_t count) const {
#if MASKED_STORES
        _mm512_mask_storeu_epi8(to, _bzhi_u64(-1, count * sizeof(T)), (__m512i)v);
#else
        if (__builtin_expect(count == N, 1)) store(to);
        else store_bytes(to, v, count * sizeof(T));
#endif
    }

    // Writes `count` items of `kind`, `step` apart. Reals become integers by rounding to even.
    CONV_INLINE void scatter(char* to, int kind, int64_t step, int64_t count) const {
        scatter_raw(v, to, kind, step, count);
    }
    // The same, inlined, for a literal kind and step.
    CONV_INLINE void store_as(char* to, int kind, int64_t step, int64_t count) const {
        put_as(v, to, kind, step, count);
    }

    CONV_INLINE Vec operator+(Vec b) const {
        if constexpr (is_real) return {v + b.v};
        else return {(V)((Raw<std::make_unsigned_t<T>, N>)v + (Raw<std::make_unsigned_t<T>, N>)b.v)};
    }
    CONV_INLINE Vec operator-(Vec b) const { return {v - b.v}; }
    CONV_INLINE Vec operator*(Vec b) const { return {v * b.v}; }
    CONV_INLINE Vec operator/(Vec b) const { return {v / b.v}; }
    CONV_INLINE Vec operator^(Vec b) const { return {(V)((Bits)v ^ (Bits)b.v)}; }
    CONV_INLINE Vec operator&(Vec b) const { return {(V)((Bits)v & (Bits)b.v)}; }
    CONV_INLINE Vec operator|(Vec b) const { return {(V)((Bits)v | (Bits)b.v)}; }
    CONV_INLINE Vec if_above(Vec b, Vec yes, Vec no) const { return {v > b.v ? yes.v : no.v}; }
    CONV_INLINE Vec if_equal(Vec b, Vec yes, Vec no) const { return {v == b.v ? yes.v : no.v}; }
    CONV_INLINE Vec if_nan(Vec yes, Vec no) const { return {v != v ? yes.v : no.v}; }
    CONV_INLINE Vec if_signed(Vec yes, Vec no) const { return {(Bits)v < 0 ? yes.v : no.v}; }
    CONV_INLINE Vec plus_one_if_above(Vec a, Vec b) const { return plus_one_if(a.v > b.v); }
    CONV_INLINE Vec plus_one_if_equal(Vec a, Vec b) const { return plus_one_if(a.v == b.v); }
    // An integer keeps its sign, and a real's bits shift as unsigned.
    CONV_INLINE Vec shifted_down(int bits) const {
        if constexpr (is_real) return {(V)((Raw<std::make_unsigned_t<Signed<sizeof(T)>>, N>)v >> bits)};
        else return {v >> bits};
    }
    CONV_INLINE Vec shifted_up(int bits) const { return {(V)((Bits)v << bits)}; }
    // Fused where the instruction set can, so the last bits may vary.
    CONV_INLINE Vec plus_product(Vec a, Vec b) const {
#if defined(__FMA__)
        if constexpr (own == F32) return {X86(fmadd_ps)(a.v, b.v, v)};
        if constexpr (own == F64) return {X86(fmadd_pd)(a.v, b.v, v)};
#endif
        return {v + a.v * b.v};
    }
    // Keeps the lanes whose bits are set.
    CONV_INLINE Vec where(uint64_t lanes, Vec otherwise) const {
#if MASKED_STORES
        __m512i yes = (__m512i)v, no = (__m512i)otherwise.v;
        if constexpr (own == F32) return {_mm512_mask_mov_ps(otherwise.v, lanes, v)};
        else if constexpr (own == F64) return {_mm512_mask_mov_pd(otherwise.v, lanes, v)};
        else if constexpr (sizeof(T) == 1) return {(V)_mm512_mask_mov_epi8(no, lanes, yes)};
        else if constexpr (sizeof(T) == 2) return {(V)_mm512_mask_mov_epi16(no, lanes, yes)};
        else if constexpr (sizeof(T) == 4) return {(V)_mm512_mask_mov_epi32(no, lanes, yes)};
        else return {(V)_mm512_mask_mov_epi64(no, lanes, yes)};
#else
        using Part = std::conditional_t<sizeof(T) == 8, int32_t, Signed<sizeof(T)>>;
        auto bit = Vec<Part>::generate([](int i) { return 1 << i * sizeof(Part) / sizeof(T) % (8 * sizeof(Part)); });
        auto all_bits = Vec<Part>::generate([=](int i) { return sizeof(T) == 1 ? lanes >> i / 8 * 8 : lanes; });
        Bits keep = (Bits)((all_bits & bit) == bit);
        return {(V)(((Bits)v & keep) | ((Bits)otherwise.v & ~keep))};
#endif
    }
    // GCC would load a value again for each use, which is slow where it spans two cache lines.
    CONV_INLINE Vec in_register() const {
        V held = v;
#if defined(X86)
        asm("" : "+v"(held));
#endif
        return {held};
    }
    CONV_INLINE Vec abs() const { return *this ^ (*this & all(-(T)0)); }

    // These two give `b` if either is NaN.
    CONV_INLINE Vec larger(Vec b) const {
#if defined(X86)
        if constexpr (own == F32) return {X86(max_ps)(v, b.v)};
        if constexpr (own == F64) return {X86(max_pd)(v, b.v)};
#endif
        return {v > b.v ? v : b.v};
    }
    CONV_INLINE Vec smaller(Vec b) const {
#if defined(X86)
        if constexpr (own == F32) return {X86(min_ps)(v, b.v)};
        if constexpr (own == F64) return {X86(min_pd)(v, b.v)};
#endif
        return {v < b.v ? v : b.v};
    }

    // Gives NaN if either is.
    CONV_INLINE Vec maximum(Vec b) const {
        if constexpr (!is_real) return larger(b);
#if VECTOR_BYTES == 64
        else if constexpr (own == F32) return {_mm512_mask_max_ps(b.v, _mm512_cmp_ps_mask(b.v, b.v, _CMP_ORD_Q), b.v, v)};
        else return {_mm512_mask_max_pd(b.v, _mm512_cmp_pd_mask(b.v, b.v, _CMP_ORD_Q), b.v, v)};
#else
        else return {(V)((Bits)b.larger(*this).v | (b.v != b.v))};
#endif
    }

    CONV_INLINE Vec sqrt() const {
#if defined(X86)
        if constexpr (own == F32) return {X86(sqrt_ps)(v)};
        if constexpr (own == F64) return {X86(sqrt_pd)(v)};
#endif
        return {generate([this](int i) { return std::sqrt(v[i]); }, Order{})};
    }

    // The lanes as they were `distance` items ago, in a stream where `previous` came before.
    CONV_INLINE Vec delayed(Vec previous, int distance) const {
        switch (distance) {
            case 1: return {shuffle(previous.v, v, [](int i) { return N - 1 + i; })};
            case 2: return {shuffle(previous.v, v, [](int i) { return N - 2 + i; })};
            case 4: return {shuffle(previous.v, v, [](int i) { return (3 * N - 4 + i) % (2 * N); })};
            default: return {shuffle(previous.v, v, [](int i) { return (5 * N - 8 + i) % (2 * N); })};
        }
    }

    // Exchanges neighbouring groups of `bytes`, a power of two: the step of a reduction across lanes.
    CONV_INLINE Vec swapped(int bytes) const {
        switch (bytes) {
            case 32: return swapped_as<int64_t, 4>();
            case 16: return swapped_as<int64_t, 2>();
            case 8: return swapped_as<int64_t, 1>();
            case 4: return swapped_as<int32_t, 1>();
            case 2: return rotated<uint32_t>();
            default: return rotated<uint16_t>();
        }
    }

    // Lane i of the result is the lane whose number is in the bits of `order`'s lane i.
    CONV_INLINE Vec permuted(Vec order) const {
#if VECTOR_BYTES == 64
        if constexpr (own == F32) return {_mm512_permutexvar_ps((__m512i)order.v, v)};
        if constexpr (own == F64) return {_mm512_permutexvar_pd((__m512i)order.v, v)};
#elif VECTOR_BYTES == 32
        if constexpr (own == F32) return {_mm256_permutevar8x32_ps(v, (__m256i)order.v)};
#endif
#if defined(__clang__)
        return {generate([&](int i) { return v[((Bits)order.v)[i] & (N - 1)]; })};
#else
        return {__builtin_shuffle(v, (Bits)order.v)};
#endif
    }

    // The same, among this vector's lanes and then those of `high`.
    CONV_INLINE Vec permuted_with(Vec high, Vec order) const {
#if VECTOR_BYTES == 64
        if constexpr (own == F32) return {_mm512_permutex2var_ps(v, (__m512i)order.v, high.v)};
        if constexpr (own == F64) return {_mm512_permutex2var_pd(v, (__m512i)order.v, high.v)};
#endif
        return order.shifted_up(8 * sizeof(T) - 1 - __builtin_ctz(N)).if_signed(high.permuted(order), permuted(order));
    }

    CONV_INLINE T lane(int i) const { return v[i]; }

    CONV_INLINE bool has_nan() const {
#if VECTOR_BYTES == 64
        if constexpr (own == F32) return _mm512_cmp_ps_mask(v, v, _CMP_UNORD_Q);
#elif VECTOR_BYTES == 32
        if constexpr (own == F32) return _mm256_movemask_ps(_mm256_cmp_ps(v, v, _CMP_UNORD_Q));
#endif
        return Vec{(V)(v != v)}.any_set();
    }

    CONV_INLINE bool any_negative() const { return Vec{(V)(v < 0)}.any_set(); }

    CONV_INLINE bool any_set() const {
        Vec bits = *this;
#pragma GCC unroll 4
        for (int bytes = VECTOR_BYTES / 2; bytes >= 8; bytes /= 2)
            bits.v = (V)((Bits)bits.v | (Bits)bits.swapped(bytes).v);
        return read_raw<int64_t>(&bits);
    }

    // Writes `count` int64 items: each lane's integer, plus `base` unless it is negative.
    CONV_INLINE void store_indices(int64_t* to, int64_t base, int64_t count) const {
        auto narrow = convert<int32_t, T, N>(v);
        constexpr int M = VECTOR_BYTES / 8;
#pragma GCC unroll 2
        for (int done = 0; done < N; done += M) {
            auto part = read_raw<Raw<int32_t, M>>((const int32_t*)&narrow + done);
            auto wide = __builtin_convertvector(part, Raw<int64_t, M>);
            wide = wide < 0 ? wide : wide + base;
            if (count - done >= M) memcpy(to + done, &wide, sizeof wide);
            else if (count > done) store_bytes((char*)(to + done), wide, (count - done) * 8);
        }
    }

    template <class Make> static CONV_INLINE V generate(Make make) { return generate(make, Order{}); }

private:
    CONV_INLINE Vec plus_one_if(Bits holds) const {
        if constexpr (VECTOR_BYTES == 64 || is_real) return {holds ? v + 1 : v};
        else return {v - (V)holds};
    }

    template <int Phase> static CONV_INLINE V third(V a, V b, V c) {
        V front = shuffle(a, b, [](int i) { return 3 * i + Phase < 2 * N ? 3 * i + Phase : 0; });
        return shuffle(front, c, [](int i) { return 3 * i + Phase < 2 * N ? i : 3 * i + Phase - N; });
    }

    template <int Ways, int Part> static CONV_INLINE V dealt(V a, V b, V c, V d) {
        auto pair = [](int i) { return (Part * N + i) / Ways + (Part * N + i) % Ways % 2 * N; };
        return shuffle(shuffle(a, b, pair), shuffle(c, d, pair), [](int i) { return (Part * N + i) % Ways < 2 ? i : N + i; });
    }

    template <class Make, int... I> static CONV_INLINE V generate(Make make, std::integer_sequence<int, I...>) {
        return V{(T)make(I)...};
    }

    template <class Use> static CONV_INLINE void each_size(int64_t size, Use use) {
        if (!converts || size == sizeof(T)) use(T{});
        else if (size == 1) use(int8_t{});
        else if (size == 2) use(int16_t{});
        else if (size == 4) use(int32_t{});
        else use(int64_t{});
    }

    template <class S, int Group> CONV_INLINE Vec swapped_as() const {
        constexpr int M = VECTOR_BYTES / sizeof(S);
        return {(V)shuffle((Raw<S, M>)v, (Raw<S, M>)v, [](int i) { return (i ^ Group) % M; })};
    }

    template <class S> CONV_INLINE Vec rotated() const {
        auto pairs = (Raw<S, VECTOR_BYTES / sizeof(S)>)v;
        return {(V)(pairs << 4 * sizeof(S) | pairs >> 4 * sizeof(S))};
    }

    static CONV_INLINE Floats widen(Raw<uint16_t, N> halves, int kind) {
#if defined(__AVX2__)
        if constexpr (own == F32)
            if (kind == F16) return X86(cvtph_ps)((Raw<long long, N / 4>)halves);
        if constexpr (own == F64 && N == 8)
            if (kind == F16) return _mm256_cvtph_ps((__m128i)halves);
        if constexpr (own == F64 && N == 4)
            if (kind == F16) return _mm_cvtph_ps(_mm_cvtsi64_si128((long long)halves));
#endif
        Words words = (Words)convert<int32_t, uint16_t, N>(halves);
        return kind == F16 ? from_f16<Floats>(words) : (Floats)(words << 16);
    }

    static CONV_INLINE Raw<uint16_t, N> narrow(Floats floats, int kind) {
#if defined(__AVX2__)
        if constexpr (own == F32)
            if (kind == F16) return (Raw<uint16_t, N>)X86(cvtps_ph)(floats, _MM_FROUND_TO_NEAREST_INT);
#endif
        Words words = kind == F16 ? to_f16<Words>(floats) : to_bf16<Words>(floats);
        return __builtin_convertvector(words, Raw<uint16_t, N>);
    }

    template <class Items> static CONV_INLINE void store_bytes(char* to, Items items, int64_t size) {
#if VECTOR_BYTES == 64
        if constexpr (sizeof items == 64) return _mm512_mask_storeu_epi8(to, _bzhi_u64(-1, size), (__m512i)items);
        if constexpr (sizeof items == 32) return _mm256_mask_storeu_epi8(to, _bzhi_u32(-1, size), (__m256i)items);
        if constexpr (sizeof items == 16) return _mm_mask_storeu_epi8(to, _bzhi_u32(-1, size), (__m128i)items);
#endif
        if (size == sizeof items) memcpy(to, &items, sizeof items);
        else if constexpr (sizeof items > VECTOR_BYTES) memcpy(to, &items, size);
        else copy_short(to, (const char*)&items, size, size);
    }

    template <class Items> static CONV_INLINE void put(Items items, char* to, int64_t step, int64_t count) {
        constexpr int size = sizeof items[0];
        if (step == 1) return store_bytes(to, items, count * size);
#if VECTOR_BYTES == 64
        if constexpr (sizeof items == 64 && size >= 2)
            if (step == 2) {
                constexpr uint64_t even = size == 2 ? 0x3333333333333333 : size == 4 ? 0x0f0f0f0f0f0f0f0f : 0x00ff00ff00ff00ff;
                Items low = shuffle(items, items, [](int i) { return i / 2; });
                Items high = shuffle(items, items, [](int i) { return N / 2 + i / 2; });
                _mm512_mask_storeu_epi8(to, _bzhi_u64(even, 2 * count * size), (__m512i)low);
                if (2 * count > N) _mm512_mask_storeu_epi8(to + 64, _bzhi_u64(even, 2 * count * size - 64), (__m512i)high);
                return;
            }
#endif
        for (int64_t i = 0; i < count; i++) memcpy(to + i * step * size, (const char*)&items + i * size, size);
    }

    static CONV_INLINE void put_as(V v, char* to, int kind, int64_t step, int64_t count) {
        if constexpr (is_real) if (kind != own) {
            if (kind == F32) return put(convert<float, T, N>(v), to, step, count);
            if (kind == F64) return put(convert<double, T, N>(v), to, step, count);
            if (kind > I64) return put(narrow(convert<float, T, N>(v), kind), to, step, count);
            // Adding this leaves the nearest integer in the low bits, for any value that kernels write.
            constexpr T shift = own == F32 ? 0x1.8p23 : 0x1.8p52;
            using S = Signed<sizeof(T)>;
            Bits whole = (Bits)(v + shift) - bit_cast<S>(shift);
            return each_size(size_of(kind), [&](auto item) __attribute__((always_inline)) {
                put(convert<Signed<sizeof item>, S, N>(whole), to, step, count);
            });
        }
        put(v, to, step, count);
    }

    static CONV_OUTLINE void scatter_raw(V v, char* to, int kind, int64_t step, int64_t count) {
        put_as(v, to, kind, step, count);
    }
};
