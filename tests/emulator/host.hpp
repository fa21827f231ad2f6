// What generated CUDA C++ needs in order to run on the host, one thread after another.
#define HOST_EMULATION
#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__

struct OutOfBounds {};
// A measure of work: how often the kernel has touched an array.
extern "C" { long long accesses; }
template <class T> struct Pointer {
  T* data;
  long long size;
  T& operator[](long long at) const {
    if (at < 0 || at >= size) throw OutOfBounds{};
    accesses++;
    return data[at];
  }
};
// The address of a device array is that of its `Pointer`.
template <class T> Pointer<T> on_device(T* address) { return *(Pointer<T>*)address; }
template <class T, int N> Pointer<T> in_launch(const T (&table)[N]) { return {(T*)table, N}; }

static thread_local struct { unsigned x; } threadIdx, blockIdx, blockDim;

extern "C" {
double sqrt(double), sin(double), cos(double), asin(double), pow(double, double);
double fabs(double), nan(const char*);
}
inline float fabsf(float a) { return __builtin_fabsf(a); }
inline float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fused(double a, double b, double c) { return __builtin_fma(a, b, c); }
#define fma fused
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline int __ffs(int mask) { return __builtin_ffs(mask); }
inline int __popc(unsigned mask) { return __builtin_popcount(mask); }
inline int __ffsll(long long mask) { return __builtin_ffsll(mask); }
inline int __popcll(unsigned long long mask) { return __builtin_popcountll(mask); }
inline int atomicCAS(int* at, int old, int now) { int was = *at; if (was == old) *at = now; return was; }
inline int atomicAdd(int* at, int value) { int was = *at; *at += value; return was; }
inline int atomicMin(int* at, int value) { int was = *at; if (value < was) *at = value; return was; }

inline short to_half(float value) { return __builtin_bit_cast(short, (_Float16)value); }
inline float from_half(short bits) { return __builtin_bit_cast(_Float16, bits); }

// Runs the threads in the given order. Returns 1 if one of them left an array.
template <class Kernel>
int run_threads(Kernel kernel, long long* order, long long count, unsigned block) {
  blockDim.x = block;
  try {
    for (long long k = 0; k < count; k++) {
      blockIdx.x = order[k] / block;
      threadIdx.x = order[k] % block;
      kernel();
    }
  } catch (OutOfBounds) {
    return 1;
  }
  return 0;
}
