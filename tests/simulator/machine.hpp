// What the scheduler and the instructions share. A register is 32 lanes of 64 bits.
typedef unsigned long long u64; typedef long long s64; typedef unsigned u32; typedef int s32;
typedef unsigned short u16; typedef short s16; typedef unsigned char u8; typedef signed char s8;
typedef unsigned __int128 u128; typedef __int128 s128;
typedef _Float16 f16; typedef float f32; typedef double f64;

enum Fault { NONE, OUTSIDE, MISALIGNED, MISSED_MEETING, TRAP, ENDLESS };
// The top byte of a generic address says which space it is in.
enum Space { GLOBAL, SHARED, LOCAL, PARAM, GENERIC };

struct Launch {
  u64 base, size;      // The addresses that the host sees, and cannot read.
  u8 *bytes, *owners;  // What they hold, and 1 + the device of each byte that is in use.
  struct { u64 start, size; }* bounds;
  u8* params;
  u64 owner, param_bytes, shared_bytes, local_bytes, registers, grid[3], block[3];
  u64 seed, drifting_one_in, whole_warps;
  u64 fault, instruction, address, work, longest;  // Results.
};

struct Warp {
  u64 active[32];  // `mask`, with all bits of a lane set.
  u64* registers;
  u32 mask, alive;
  u8 *shared, *local;
  Launch* launch;
};

template <class T> inline T get(u64 bits) { return (T)bits; }
template <> inline f16 get(u64 bits) { return __builtin_bit_cast(f16, (u16)bits); }
template <> inline f32 get(u64 bits) { return __builtin_bit_cast(f32, (u32)bits); }
template <> inline f64 get(u64 bits) { return __builtin_bit_cast(f64, bits); }
template <class T> inline u64 put(T value) { return (u64)value; }
inline u64 put(f16 value) { return __builtin_bit_cast(u16, value); }
inline u64 put(f32 value) { return __builtin_bit_cast(u32, value); }
inline u64 put(f64 value) { return __builtin_bit_cast(u64, value); }

template <class T> inline T flushed(T value) { return value; }
inline f32 flushed(f32 value) {
  u32 bits = put(value);
  return get<f32>(bits & 0x7f800000 ? bits : bits & 0x80000000);
}
// A GPU's NaN in 16 and 32 bits has no sign.
template <class T> inline T canonical(T value) { return value; }
inline f16 canonical(f16 value) { return value == value ? value : get<f16>(0x7fff); }
inline f32 canonical(f32 value) { return get<f32>(value == value ? (u32)put(value) : 0x7fffffff); }

template <class T> inline T saturated(f64 value, bool nan_is_zero) {
  constexpr T top = (T)1 << (8 * sizeof(T) - 1), low = T(-1) < 0 ? top : 0, high = ~low;
  if (value != value) return nan_is_zero ? 0 : top;
  return value <= (f64)low ? low : value >= (f64)high ? high : (T)value;
}

// Returns where `bytes` bytes at a lane's address are kept, or records a fault and returns null.
template <int space, int bytes> inline u8* reach(Warp& w, int lane, u64 address) {
  Launch& at = *w.launch;
  int kind = space == GENERIC ? address >> 56 : space;
  // A bounded address has the number of its array above a 32-bit offset, which starts halfway.
  if (kind == GLOBAL && address >> 55 == 1) {
    auto [start, size] = at.bounds[address >> 32 & 0x7fffff];
    u64 within = (u32)address - (1ull << 31) - start % 256;
    address = start + within;
    if (within >= size || within + bytes > size)
      return at.fault = OUTSIDE, at.address = address, nullptr;
  }
  u64 offset = kind == GLOBAL ? address - at.base : (u32)address;
  if (address % bytes == 0) {
    if (kind == GLOBAL && offset < at.size && at.owners[offset + bytes - 1] == at.owner)
      return at.bytes + offset;
    if (kind == SHARED && offset + bytes <= at.shared_bytes) return w.shared + offset;
    if (kind == LOCAL && offset + bytes <= at.local_bytes)
      return w.local + lane * at.local_bytes + offset;
    if (kind == PARAM && offset + bytes <= at.param_bytes) return at.params + offset;
  }
  at.fault = address % bytes ? MISALIGNED : OUTSIDE, at.address = address;
  return nullptr;
}

#define R(k) (w.registers + operands[k])
#define ALL for (int l = 0; l < 32; l++)
#define ACTIVE for (u32 left = w.mask, l; left && (l = __builtin_ctz(left), 1); left &= left - 1)
#define WRITE(k, from) \
  { u64* to = R(k); ALL to[l] = (from[l] & w.active[l]) | (to[l] & ~w.active[l]); }
#define FAIL(why) { w.launch->fault = why; return; }
#define MEMBERS(k) \
  { u32 absent = (w.launch->whole_warps ? ~0u : w.alive) & ~w.mask; \
    ACTIVE if (!(R(k)[l] >> l & 1) || R(k)[l] & absent) FAIL(MISSED_MEETING) }
