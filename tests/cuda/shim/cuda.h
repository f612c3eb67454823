// Enough of CUDA C++ for g++ to compile the kernels. It includes no header, to compile quickly.

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ static

#define memcpy __builtin_memcpy
#define fabs __builtin_fabs
#define fmaf __builtin_fmaf
#define fmaxf __builtin_fmaxf
#define fminf __builtin_fminf
#define pow __builtin_pow
#define sqrt __builtin_sqrt

struct Coordinates {
    unsigned x, y;
};

struct alignas(8) uint2 {
    unsigned x, y;
};
struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

template <class T>
T __ldg(const T* address) {
    return *address;
}

// These are in threads.cpp.
extern "C" {
extern Coordinates blockIdx, threadIdx;
void __syncthreads();
unsigned __shfl_xor_sync(unsigned mask, unsigned value, int distance);
}

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

// Only one thread runs at a time.
template <class T>
void atomicAdd(T* address, T value) {
    *address += value;
}
template <class T>
void atomicMax(T* address, T value) {
    *address = value > *address ? value : *address;
}

template <int... I>
struct Places {};

template <class... Parameters, int... I>
void call_kernel(void (*kernel)(Parameters...), void** addresses, Places<I...>) {
    kernel(*static_cast<Parameters*>(addresses[I])...);
}

// Calls a kernel as the driver does: with the address of each parameter.
template <class... Parameters>
void call_kernel(void (*kernel)(Parameters...), void** addresses) {
    call_kernel(kernel, addresses, Places<__integer_pack(int(sizeof...(Parameters)))...>());
}

// Returns each parameter's size, and then 0.
template <class... Parameters>
const int* parameter_sizes(void (*)(Parameters...)) {
    static const int sizes[] = {sizeof(Parameters)..., 0};
    return sizes;
}
