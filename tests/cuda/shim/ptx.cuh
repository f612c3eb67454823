// Takes the place of the plugin's ptx.cuh.

inline float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

template <class T>
unsigned short round_to_half(T value) {
    return __builtin_bit_cast(unsigned short, _Float16(value));
}

// As far off as the instruction may be.
inline float rough_reciprocal(float value) {
    return value ? __builtin_nextafterf(1 / value, 0) : 1 / value;
}

template <bool LARGEST>
float extreme_or_nan(float a, float b) {
    return a != a || b != b ? a + b : LARGEST ? fmaxf(a, b) : fminf(a, b);
}

template <class T>
const T* settled(const T* address) {
    return address;
}
