// Warps on the host. Each of the 32 lanes has its own stack, and runs alone until it reaches a
// meeting: a vote, a shuffle, a barrier or a matrix instruction. The lanes take their turns in
// another order each time. All must then wait at the same line of the source.
#include <ucontext.h>

enum { FINISHED = 0, OUT_OF_BOUNDS = 1, MISSED_MEETING = 2, LANES = 32, STACK_BYTES = 1 << 17 };

struct Warp {
  void* scheduler[5];
  void* resume[LANES][5];
  int waits_at[LANES];  // A line number, or FINISHED.
  // What the lanes brought to the last two meetings: some leave one while others read it.
  unsigned long long brought[2][LANES][3];
  int meetings, fault;
  void (*kernel)(void*);
  void* closure;
};
static thread_local Warp* warp;
inline unsigned lane() { return threadIdx.x % LANES; }

// `swapcontext` makes a system call, so it only starts the lanes.
__attribute__((noinline)) static void jump(void** to) { __builtin_longjmp(to, 1); }
__attribute__((noinline)) static void switch_stacks(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}

// Waits for the other lanes, and returns what each has brought.
__attribute__((noinline)) static auto meet(int line, unsigned long long a, unsigned long long b = 0,
                                           unsigned long long c = 0) {
  auto all = warp->brought[warp->meetings & 1];
  all[lane()][0] = a, all[lane()][1] = b, all[lane()][2] = c;
  warp->waits_at[lane()] = line;
  switch_stacks(warp->resume[lane()], warp->scheduler);
  return all;
}

#define HERE int line = __builtin_LINE()
inline void __threadfence() {}
inline void __syncwarp(HERE) { meet(line, 0); }
__attribute__((noinline)) static unsigned __ballot_sync(unsigned, bool flag, HERE) {
  auto all = meet(line, flag);
  unsigned mask = 0;
  for (int other = 0; other < LANES; other++) mask |= all[other][0] << other;
  return mask;
}
inline bool __any_sync(unsigned, bool flag, HERE) { return __ballot_sync(~0u, flag, line); }
template <class T> T __shfl_sync(unsigned, T value, int from, HERE) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = meet(line, bits)[from & (LANES - 1)][0];
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}
template <class T> T __shfl_xor_sync(unsigned, T value, int by, HERE) {
  return __shfl_sync(~0u, value, lane() ^ by, line);
}

// The value of each float16. Converting them one at a time would be most of a test's work.
struct Halves {
  float of[1 << 16];
  Halves() { for (int bits = 0; bits < 1 << 16; bits++) of[bits] = from_half(bits); }
};

// mma.sync.m16n8k16 on float16. Lane 4g + t brings columns 2t, 2t + 1, 2t + 8 and 2t + 9 of rows g
// and g + 8 of A, and those rows of column g of B. It gets columns 2t and 2t + 1 of its rows of sums.
// As on tensor cores, each term is cut to the last bit that a float32 keeps of the largest.
__attribute__((noinline)) static void mma(float* sums, unsigned a0, unsigned a1, unsigned a2,
                                          unsigned a3, unsigned b0, unsigned b1, HERE) {
  auto both = [](unsigned low, unsigned long long high) { return high << 32 | low; };
  auto all = meet(line, both(a0, a2), both(a1, a3), both(b0, b1));
  static const Halves halves;
  const float* value = halves.of;
  for (unsigned which = 0; which < 4; which++) {
    float terms[17] = {sums[which]}, largest = __builtin_fabsf(sums[which]);
    for (unsigned k = 0; k < 16; k++) {
      auto a = all[lane() / 4 * 4 + k / 4][which / 2];
      auto b = all[(lane() % 4 * 2 + which % 2) * 4 + k / 4][2];
      terms[k + 1] = value[a >> k % 4 * 16 & 0xffff] * value[b >> k % 4 * 16 & 0xffff];
      float size = __builtin_fabsf(terms[k + 1]);
      largest = size > largest ? size : largest;
    }
    float power = __builtin_bit_cast(float, __builtin_bit_cast(unsigned, largest) & 0x7f800000);
    if (power == 0) continue;
    double steps_in_one = 0x1p23 / power;
    long long steps = 0;
    for (float term : terms) steps += (long long)(term * steps_in_one);
    sums[which] = steps / steps_in_one;
  }
}
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, int by) {
  return high << by | low >> (32 - by);
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
  unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned picked = 0;
  for (int k = 0; k < 4; k++) picked |= (bytes >> (picks >> 4 * k & 7) * 8 & 255) << 8 * k;
  return picked;
}

// A lane runs the kernel once for each warp of the launch.
static void lane_main() {
  while (true) {
    warp->waits_at[lane()] = FINISHED;
    switch_stacks(warp->resume[lane()], warp->scheduler);
    try {
      warp->kernel(warp->closure);
    } catch (OutOfBounds) {
      warp->fault = OUT_OF_BOUNDS;
    }
  }
}
__attribute__((noinline)) static void start_lane(char* stack) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stack, context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, lane_main, 0);
  if (!__builtin_setjmp(warp->scheduler)) setcontext(&context);
}

// Runs the warps in the given order, and returns the first fault, or 0.
template <class Kernel>
int run_teams(Kernel kernel, long long* order, long long count, unsigned block) {
  Warp state = {.kernel = [](void* closure) { (*(Kernel*)closure)(); }, .closure = &kernel};
  char* stacks = new char[LANES * STACK_BYTES];
  warp = &state, blockDim.x = block;
  for (threadIdx.x = 0; threadIdx.x < LANES; threadIdx.x++) start_lane(stacks + lane() * STACK_BYTES);
  unsigned long long dice = 1;
  for (long long k = 0; k < count && !state.fault; k++) {
    blockIdx.x = order[k] * LANES / block;
    do {
      dice = dice * 6364136223846793005 + 1;
      for (unsigned turn = 0, first = order[k] * LANES % block; turn < LANES; turn++) {
        threadIdx.x = first + (turn ^ dice >> 59);
        switch_stacks(state.scheduler, state.resume[lane()]);
      }
      state.meetings ^= 1;
      for (int line : state.waits_at)
        if (!state.fault && line != state.waits_at[0]) state.fault = MISSED_MEETING;
    } while (!state.fault && state.waits_at[0] != FINISHED);
  }
  delete[] stacks;
  return state.fault;
}
