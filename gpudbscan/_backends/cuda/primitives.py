"""The kernel language's primitives as CUDA C++.

`Int` is the kernel's integer type, of 32 or 64 bits, and `TEAM` the threads that share an item.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import language, simd, teams

PRELUDE = r"""
// CuPy compiles with -ftz=true, under which a cast turns float32 subnormals into zero.
__device__ inline double widen(float x) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x));
  return wide;
}
#if __CUDA_ARCH__ < 700
#undef __grid_constant__
#define __grid_constant__
#endif
#define CUDART_INF __longlong_as_double(0x7ff0000000000000ll)
#define MEMBER (threadIdx.x & (TEAM - 1))
typedef unsigned long long Unsigned;
template <class T> __device__ inline double widen(T x) { return (double)x; }
template <class A, class B> __device__ inline double subtract(A a, B b) {
  return widen(a) - widen(b);
}
__device__ inline double subtract(Unsigned a, Unsigned b) {
  return a < b ? -(double)(b - a) : (double)(a - b);
}
__device__ inline double subtract(long long a, long long b) {
  return subtract((Unsigned)a ^ (1ull << 63), (Unsigned)b ^ (1ull << 63));
}
template <class T> __device__ inline T greater(T a, T b) { return b > a ? b : a; }
template <class T> __device__ inline T lesser(T a, T b) { return b < a ? b : a; }
template <class T> __device__ inline T absolute(T a) { return a < 0 ? -a : a; }
__device__ inline float absolute(float a) { return fabsf(a); }
__device__ inline double absolute(double a) { return fabs(a); }
template <class T> __device__ inline T _floor_divide(T a, T b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
__device__ inline int first_bit(int mask) { return __ffs(mask) - 1; }
__device__ inline int first_bit(long long mask) { return __ffsll(mask) - 1; }
__device__ inline int count_bits(int mask) { return __popc(mask); }
__device__ inline int count_bits(long long mask) { return __popcll(mask); }
__device__ inline int low_bits(int count) { return count >= 32 ? ~0u : (1u << count) - 1; }
__device__ inline long long low_bits(long long count) {
  return count >= 64 ? ~0ull : (1ull << count) - 1;
}
template <class T> __device__ inline T masked_sum(T* array, Int at, unsigned mask) {
  T sum = 0;
  for (; mask; mask &= mask - 1) sum += array[at + first_bit((int)mask)];
  return sum;
}

// Each operation on lanes is written for one value, and then for four.
struct Four {};
template <class T> struct alignas(16) Lanes { T of[4]; };
#define FOR_LANES _Pragma("unroll") for (int k = 0; k < 4; k++)
#define EACH(value) { Lanes<T> result; FOR_LANES result.of[k] = value; return result; }
#define MASK(test) { int mask = 0; FOR_LANES mask |= (test) << k; return mask; }
#define OVER(...) template <__VA_ARGS__> __device__ inline
__device__ inline int lane_count(Int) { return 1; }
__device__ inline int lane_count(Four) { return 4; }
OVER(class T) T load(T* array, Int at, Int) { return array[at]; }
OVER(class T) Lanes<T> load(T* array, Int at, Four) { return *(Lanes<T>*)&array[at]; }
OVER(class T) Lanes<T> operator+(Lanes<T> a, Lanes<T> b) EACH(a.of[k] + b.of[k])
OVER(class T) Lanes<T> operator-(Lanes<T> a, Lanes<T> b) EACH(a.of[k] - b.of[k])
OVER(class T) Lanes<T> operator-(Lanes<T> a, T b) EACH(a.of[k] - b)
OVER(class T) Lanes<T> greater(Lanes<T> a, Lanes<T> b) EACH(greater(a.of[k], b.of[k]))
OVER(class T) Lanes<T> absolute(Lanes<T> a) EACH(absolute(a.of[k]))
OVER(class T) T multiply_add(T a, T b, T c) { return fma(a, b, c); }
OVER(class T) Lanes<T> multiply_add(Lanes<T> a, Lanes<T> b, Lanes<T> c)
  EACH(fma(a.of[k], b.of[k], c.of[k]))
OVER(class T, class B) int at_most(T a, B bound) { return a <= (decltype(+a))bound; }
OVER(class T, class B) int at_most(Lanes<T> a, B bound) MASK(at_most(a.of[k], bound))
OVER(class T, class B) int equal(T a, B value) { return a == value; }
OVER(class T, class B) int equal(Lanes<T> a, B value) MASK(a.of[k] == value)

OVER(class T) T pooled_least(T value) {
  for (int by = 16; by; by /= 2) value = lesser(value, __shfl_xor_sync(~0u, value, by));
  return value;
}
OVER(class T) T sum_of_eight(Lanes<T> lanes) {
  T sum = (lanes.of[0] + lanes.of[1]) + (lanes.of[2] + lanes.of[3]);
  for (int by = 4; by; by /= 2) sum += __shfl_xor_sync(~0u, sum, by);
  return sum;
}
__device__ inline short to_half(float value) {
  short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
__device__ inline float from_half(short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
"""
# Thread 4g + t of a warp holds columns 4t to 4t + 3, of each chunk, of rows 4g to 4g + 3. It gets
# the sums of those rows with rows 8t to 8t + 7 of the other side; four threads then swap signs.
_PRODUCTS = r"""
__device__ inline void mma(float* sums, unsigned a0, unsigned a1, unsigned a2, unsigned a3,
                           unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
               " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
               : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
struct alignas(16) TwoRows { unsigned first[2], second[2]; };
struct Chunk { TwoRows rows[2]; };
template <int N> struct Held { Chunk leading[N]; short* factors; Int group, chunks; };

__device__ inline Chunk read_chunk(short* factors, Int chunk) {
  Int at = chunk * 512 + MEMBER * 8;
  return {{*(TwoRows*)&factors[at], *(TwoRows*)&factors[at + 256]}};
}
template <int N> __device__ inline Held<N> hold(short* factors, Int group, Int chunks) {
  Held<N> held = {{}, factors, group, chunks};
#pragma unroll
  for (int k = 0; k < N; k++) held.leading[k] = read_chunk(factors, group * chunks + k);
  return held;
}
// sums[n][2r + e] belongs to this thread's row r and to its other row 4e + n.
__device__ inline void multiply(float (&sums)[4][8], const Chunk& own, const Chunk& other) {
#pragma unroll
  for (int k = 0; k < 8; k++) {
    const TwoRows &a = own.rows[k % 2], &both = other.rows[k / 4];
    const unsigned* b = k / 2 % 2 ? both.second : both.first;
    mma(sums[k / 2] + k % 2 * 4, a.first[0], a.second[0], a.first[1], a.second[1], b[0], b[1]);
  }
}
template <int N> __device__ inline unsigned not_negative(
    const Held<N>& held, float own_term, short* factors, float* terms, Int group) {
  float sums[4][8];
  Int at = group * 32 + MEMBER % 4 * 8;
  Lanes<float> theirs[2] = {load(terms, at, Four()), load(terms, at + 4, Four())};
#pragma unroll
  for (int r = 0; r < 4; r++) {
    float term = __shfl_sync(~0u, own_term, (MEMBER & 28) + r);
#pragma unroll
    for (int k = 0; k < 8; k++) sums[k % 4][2 * r + k / 4] = term + theirs[k / 4].of[k % 4];
  }
#pragma unroll
  for (int k = 0; k < N; k++)
    multiply(sums, held.leading[k], read_chunk(factors, group * held.chunks + k));
#pragma unroll 1
  for (int k = N; k < held.chunks; k++)
    multiply(sums, read_chunk(held.factors, held.group * held.chunks + k),
             read_chunk(factors, group * held.chunks + k));

  unsigned all = ~0u, signs = 0;
#pragma unroll
  for (int k = 0; k < 32; k++) all &= __float_as_uint(sums[k / 8][k % 8]);
  if (!__any_sync(~0u, (int)all >= 0)) return 0;
#pragma unroll
  for (int k = 31; k >= 0; k--)
    signs = __funnelshift_l(__float_as_uint(sums[k % 4][k / 8 * 2 + k % 8 / 4]), signs, 1);
  signs = __byte_perm(signs, __shfl_xor_sync(~0u, signs, 1), MEMBER & 1 ? 0x3715 : 0x6240);
  return ~__byte_perm(signs, __shfl_xor_sync(~0u, signs, 2), MEMBER & 2 ? 0x3276 : 0x5410);
}
"""


class Primitive(NamedTuple):
    """A C++ expression, in which `{0}`, `{1}`, ... are the arguments and `{T}` is its type."""

    template: str
    #: A dtype; `int` for the kernel's integer type; a slice of the arguments, whose common type
    #: it is; `LANES`; or a template for the name of a C++ class.
    result: type | slice | str | None
    #: Definitions that it needs beyond the prelude.
    support: str = ""


_FIRST, _ALL = slice(1), slice(None)
#: The type of the first argument's elements; four of them if any argument stands for four.
LANES = None

PRIMITIVES: dict[Callable[..., object], Primitive] = {
    **{f: Primitive(f.__name__ + "(widen({0}))", np.float64) for f in language.MATH},
    int: Primitive("{0}", int),
    min: Primitive("lesser<{T}>({0}, {1})", _ALL),
    max: Primitive("greater<{T}>({0}, {1})", _ALL),
    abs: Primitive("absolute({0})", LANES),
    language.pow: Primitive("pow(widen({0}), widen({1}))", np.float64),
    simd.lane_count: Primitive("lane_count({0})", int),
    simd.load: Primitive("load({0}, {1}, {2})", LANES),
    simd.prefetch: Primitive("0", int),
    simd.shift_in: Primitive("0", int),
    simd.zero_lanes: Primitive("{T}()", LANES),
    simd.larger: Primitive("greater({0}, {1})", LANES),
    simd.least: Primitive("{0}", _FIRST),
    simd.masked_sum: Primitive("masked_sum({0}, {1}, {2})", _FIRST),
    simd.multiply_add: Primitive("multiply_add({0}, {1}, {2})", LANES),
    simd.at_most: Primitive("at_most({0}, {1})", int),
    simd.equal: Primitive("equal({0}, {1})", int),
    simd.first_bit: Primitive("first_bit((Int){0})", int),
    simd.count_bits: Primitive("count_bits((Int){0})", int),
    simd.differing_bits: Primitive("count_bits((int)({0} ^ {1}))", np.float32),
    simd.has_bits: Primitive("(int)(~{0} & {1}) == 0", np.float32),
    simd.low_bits: Primitive("low_bits((Int){0})", int),
    language.double: Primitive("widen({0})", np.float64),
    language.cast_like: Primitive("{1}", _FIRST),
    language.difference: Primitive("subtract({0}, {1})", np.float64),
    language.compare_and_swap: Primitive("atomicCAS(&{0}[{1}], (int){2}, (int){3})", int),
    language.fetch_add: Primitive("atomicAdd(&{0}[{1}], (int){2})", int),
    language.fetch_min: Primitive("atomicMin(&{0}[{1}], (int){2})", int),
    teams.member: Primitive("MEMBER", int),
    teams.members: Primitive("TEAM", int),
    teams.to_half: Primitive("to_half({0})", np.int16),
    teams.from_half: Primitive("from_half({0})", np.float32),
}

#: The meetings, in a kernel whose team is a warp.
WARP_PRIMITIVES: dict[Callable[..., object], Primitive] = {
    teams.anyone: Primitive("__any_sync(~0u, {0} != 0)", np.bool_),
    teams.pooled: Primitive("__ballot_sync(~0u, {0} != 0)", int),
    teams.pooled_least: Primitive("pooled_least({0})", _FIRST),
    teams.sum_of_eight: Primitive("sum_of_eight({0})", _FIRST),
    teams.from_member: Primitive("__shfl_sync(~0u, {0}, {1})", _FIRST),
    teams.regroup: Primitive("__syncwarp(), 0", int),
    teams.hold: Primitive("hold<{3}>({0}, {1}, {2})", "Held<{3}>", _PRODUCTS),
    teams.not_negative: Primitive("not_negative({0}, {1}, {2}, {3}, {4})", int, _PRODUCTS),
}
