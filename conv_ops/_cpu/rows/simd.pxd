from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t

ctypedef fused Real:
    float
    double

ctypedef fused Bits:
    uint8_t
    int16_t
    int32_t
    int64_t

ctypedef fused Work:
    uint8_t
    int16_t
    int32_t
    int64_t
    float
    double

cdef extern from "rows/simd.h" nogil:
    enum:
        VECTOR_BYTES
        MASKED_STORES
        REGISTERS

    ctypedef struct Memory:
        pass

    bint usually(bint condition)
    bint rarely(bint condition)
    void prefetch(const void* address)
    void prefetch_near(const void* address)
    void copy_short(char* to, const char* source, int64_t size, int64_t least)
    void transpose_square[T](T* to, int64_t to_row, const T* source, int64_t source_row, int side)

    cdef cppclass Vec[T]:
        # These are static in C++, but Cython cannot name a fused type's static method.
        int lanes()
        int kind()
        Vec[T] all(T value)
        Vec[T] ramp()
        Vec[T] load(const void* source)
        Vec[T] load_first(const char* source, int64_t count)
        Vec[T] load_as(const char* source, int kind)
        Vec[T] load_every(const char* source, int64_t step)
        Vec[T] load_every(const char* source, int64_t step, int phase)
        Vec[T] interleaved(int ways, int part, Vec[T] a, Vec[T] b, Vec[T] c, Vec[T] d)
        uint64_t lanes_between(int64_t start, int64_t stop)
        Vec[T] gather(
            const char* source, int kind, int64_t step, int64_t count,
            const char* begin, const char* end,
        )

        void store(void* to)
        void store_first(char* to, int64_t count)
        void store_as(char* to, int kind, int64_t step, int64_t count)
        void scatter(char* to, int kind, int64_t step, int64_t count)
        void store_indices(int64_t* to, int64_t base, int64_t count)

        Vec[T] operator+(Vec[T])
        Vec[T] operator-(Vec[T])
        Vec[T] operator*(Vec[T])
        Vec[T] operator/(Vec[T])
        Vec[T] operator^(Vec[T])
        Vec[T] operator&(Vec[T])
        Vec[T] operator|(Vec[T])
        Vec[T] if_above(Vec[T] other, Vec[T] yes, Vec[T] no)
        Vec[T] if_equal(Vec[T] other, Vec[T] yes, Vec[T] no)
        Vec[T] if_nan(Vec[T] yes, Vec[T] no)
        Vec[T] if_signed(Vec[T] yes, Vec[T] no)
        Vec[T] plus_one_if_above(Vec[T] a, Vec[T] b)
        Vec[T] plus_one_if_equal(Vec[T] a, Vec[T] b)
        Vec[T] shifted_down(int bits)
        Vec[T] shifted_up(int bits)
        Vec[T] plus_product(Vec[T], Vec[T])
        Vec[T] where(uint64_t lanes, Vec[T] otherwise)
        Vec[T] in_register()
        Vec[T] abs()
        Vec[T] sqrt()
        Vec[T] larger(Vec[T])
        Vec[T] smaller(Vec[T])
        Vec[T] maximum(Vec[T])
        Vec[T] delayed(Vec[T] previous, int distance)
        Vec[T] permuted(Vec[T] order)
        Vec[T] permuted_with(Vec[T] high, Vec[T] order)
        Vec[T] swapped(int bytes)
        T lane(int i)
        bint has_nan()
        bint any_negative()
        bint any_set()
