// Runs a grid. A few blocks of threads are resident at once, and their warps take short turns in
// random order, so atomics really race. A warp is a list of groups of lanes, each at one place in
// the program. The group that is furthest behind goes first, so lanes reconverge early. In a
// warp that drifts, groups split and go at random instead, as they may since Volta.
#include <algorithm>
#include <cstring>
#include <vector>

#include "machine.hpp"

struct Instruction { void (*run)(Warp&, const int*); int guard, negated, operands[16]; };
// `members` is the register with the lanes that must enter together. `barrier` comes at the end.
struct Stretch { int first, last, guard, negated, taken, fall, members, barrier; };
enum { EXIT = -1, SPECIAL = 13, RESIDENT_WARPS = 16 };
constexpr u64 MOST_INSTRUCTIONS = 1ull << 32;

struct Group { int place; u32 mask; bool waits; };
struct Runner : Warp {
  Group groups[32];
  int count;
  u64 issued;
  bool drifts;

  void add(int place, u32 lanes, bool waits) {
    if (place == EXIT) alive &= ~lanes;
    if (place == EXIT || !lanes) return;
    int k = 0;
    for (; k < count && groups[k].place <= place; k++)
      if (groups[k].place == place && groups[k].waits == waits)
        return void(groups[k].mask |= lanes);
    for (int j = count++; j > k; j--) groups[j] = groups[j - 1];
    groups[k] = {place, lanes, waits};
  }
  void activate(u32 lanes) {
    if (lanes == mask) return;
    mask = lanes;
    for (u64 l = 0; l < 32; l++) active[l] = -((u64)lanes >> l & 1);
  }
  u32 holds(int guard, bool negated) {
    u64 lanes = 0;
    for (u64 l = 0; l < 32; l++) lanes |= (registers[guard + l] & 1) << l;
    return negated ? ~lanes : lanes;
  }
};

struct Grid {
  Launch& launch;
  const Instruction* code;
  const Stretch* stretches;
  u64 dice;

  u32 roll() { return (dice = dice * 6364136223846793005 + 1442695040888963407) >> 32; }

  bool ready(Runner& w, Group& group) {
    int members = stretches[group.place].members;
    if (group.waits || members < 0) return !group.waits;
    return !(w.registers[members + __builtin_ctz(group.mask)] & w.alive & ~group.mask);
  }

  // Runs one stretch, and tells whether any group could.
  bool step(Runner& w) {
    int k = w.drifts && w.count ? roll() % w.count : 0, tried = 0;
    for (; tried < w.count && !ready(w, w.groups[k]); tried++) k = (k + 1) % w.count;
    if (tried == w.count) return false;
    const Stretch& stretch = stretches[w.groups[k].place];
    u32 lanes = w.groups[k].mask;
    if (w.drifts && stretch.members < 0 && roll() % 8 == 0)
      if (u32 some = lanes & roll()) lanes = some;
    if (!(w.groups[k].mask &= ~lanes))
      std::copy(w.groups + k + 1, w.groups + w.count--, w.groups + k);
    for (auto *now = code + stretch.first, *end = code + stretch.last; now < end; now++) {
      w.activate(now->guard < 0 ? lanes : lanes & w.holds(now->guard, now->negated));
      if (w.mask) now->run(w, now->operands);
      if (launch.fault) return launch.instruction = now - code, false;
    }
    u64 length = stretch.last - stretch.first + (stretch.guard >= 0);
    launch.work += length * __builtin_popcount(lanes);
    if ((w.issued += length) > MOST_INSTRUCTIONS) return launch.fault = ENDLESS, false;
    u32 taken = stretch.guard < 0 ? lanes : lanes & w.holds(stretch.guard, stretch.negated);
    w.add(stretch.taken, taken, stretch.barrier);
    w.add(stretch.fall, lanes & ~taken, stretch.barrier);
    return true;
  }

  void start(Runner* warps, int count, u64 number) {
    const u64 *grid = launch.grid, *block = launch.block;
    memset(warps->shared, roll() | 1, launch.shared_bytes);
    for (int k = 0; k < count; k++) {
      Runner& w = warps[k];
      w.alive = w.count = w.issued = 0;
      w.drifts = launch.drifting_one_in && roll() % launch.drifting_one_in == 0;
      for (u32 l = 0, thread = 32 * k, x = block[0], y = block[1]; l < 32; l++, thread++) {
        w.registers[l] = thread % x, w.registers[32 + l] = thread / x % y;
        w.registers[64 + l] = thread / x / y;
        w.alive |= u32(w.registers[64 + l] < block[2]) << l;
      }
      u64 same[] = {number % grid[0], number / grid[0] % grid[1], number / grid[0] / grid[1],
                    block[0], block[1], block[2], grid[0], grid[1], grid[2]};
      for (int r = 0; r < 9; r++) std::fill_n(w.registers + 32 * (3 + r), 32, same[r]);
      ALL w.registers[32 * 12 + l] = l;
      w.add(0, w.alive, false);
    }
  }

  // Gives each warp of a block a turn, and tells whether the block is unfinished.
  bool turn(Runner* warps, int count) {
    bool moved = false, alive = false;
    for (int k = 0, first = roll() % count; k < count && !launch.fault; k++)
      for (int steps = 1 + roll() % 48; steps-- && step(warps[(first + k) % count]);) moved = true;
    if (moved || launch.fault) return true;
    for (Runner* w = warps; w < warps + count; w++)
      for (Group* group = w->groups; group < w->groups + w->count; group++) {
        if (!group->waits)
          launch.fault = MISSED_MEETING, launch.instruction = stretches[group->place].first;
        alive = true;
      }
    for (Runner* w = warps; w < warps + count; w++) {
      Runner before = *w;
      w->count = 0;
      for (int k = 0; k < before.count; k++)
        w->add(before.groups[k].place, before.groups[k].mask, false);
      if (!alive) launch.longest = std::max(launch.longest, w->issued);
    }
    return alive;
  }
};

extern "C" void run(Launch* launch, Instruction* code, Stretch* stretches, u64* constants,
                    u64 many) {
  const u64 blocks = launch->grid[0] * launch->grid[1] * launch->grid[2];
  const u64 per_block = (launch->block[0] * launch->block[1] * launch->block[2] + 31) / 32;
  const u64 resident = std::min(blocks, std::max<u64>(2, RESIDENT_WARPS / per_block));
  const u64 file = 32 * launch->registers, shared = (launch->shared_bytes + 63) & -64;
  static std::vector<u64> registers;  // The caller runs one launch at a time.
  registers.resize(std::max<u64>(registers.size(), resident * per_block * file + 8));
  std::vector<u8> shared_memory(resident * shared);
  std::vector<u8> local_memory(resident * per_block * 32 * launch->local_bytes, 0xcb);
  std::vector<Runner> warps(resident * per_block);
  for (u64 k = 0; k < warps.size(); k++) {
    Runner& w = warps[k];
    w.launch = launch, w.registers = (u64*)(((u64)registers.data() + 63) & -64) + k * file;
    w.shared = shared_memory.data() + k / per_block * shared;
    w.local = local_memory.data() + k * 32 * launch->local_bytes;
    for (u64 r = 0; r < many; r++) std::fill_n(w.registers + 32 * (SPECIAL + r), 32, constants[r]);
  }
  Grid grid{*launch, code, stretches, launch->seed};
  const u64 prime = 4294967291, shift = grid.roll();  // Blocks start in a scrambled order.
  std::vector<bool> busy(resident);
  for (u64 started = 0, finished = 0; finished < blocks && !launch->fault;) {
    u64 k = grid.roll() % resident;
    if (!busy[k] && started < blocks) {
      grid.start(&warps[k * per_block], per_block, (started++ * prime + shift) % blocks);
      busy[k] = true;
    }
    if (busy[k] && !grid.turn(&warps[k * per_block], per_block)) busy[k] = false, finished++;
  }
}
