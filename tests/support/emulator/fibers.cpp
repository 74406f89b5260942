// Runs a launch on the host, each thread as a fiber: block after block, last first, or if it is
// cooperative all blocks in turns. x86-64 only.
#include <stdlib.h>
#include <string.h>

#include <deque>
#include <vector>

#include "instructions.cu"

Coordinate threadIdx, blockIdx;
bool rounds_to_tf32;

// Saves the callee-saved registers and the stack pointer, and resumes another stack.
extern "C" void swap_stacks(void** from, void* to);
asm(".text\nswap_stacks:\n"
    "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n");

namespace {
constexpr int THREADS = 256, MAX_RESIDENT = 16, STACK_WORDS = 8192, SHARED_FLOATS = 65536,
              GUARD = 1024;

struct Copy {
  float* target;
  const float* source;
  int count;
};
enum State { RUNNING, AT_BARRIER, PARKED, DONE };
struct Fiber {
  void* stack;
  State state;
  unsigned exchanges;
  std::deque<std::vector<Copy>> groups;
};
struct Block {
  unsigned index;
  Fiber fibers[THREADS];
  unsigned long long lanes[2][THREADS];
};

Block residents[MAX_RESIDENT], *block;
alignas(16) void* stacks[MAX_RESIDENT][THREADS][STACK_WORDS];
alignas(16) float shared[MAX_RESIDENT][SHARED_FLOATS];
void* scheduler;
void (*entry)(const long long*);
const long long* arguments;

Fiber& me() { return block->fibers[threadIdx.x]; }

void pause(State state) {
  me().state = state;
  swap_stacks(&me().stack, scheduler);
}

void start() {
  entry(arguments);
  pause(DONE);
}

void begin(int slot, int index, int shared_floats) {
  memset(shared[slot], 0xFF, 4 * (shared_floats + GUARD));
  residents[slot].index = index;
  for (int i = 0; i < THREADS; ++i) {
    stacks[slot][i][STACK_WORDS - 2] = reinterpret_cast<void*>(start);
    Fiber& fiber = residents[slot].fibers[i];
    fiber.stack = &stacks[slot][i][STACK_WORDS - 8];
    fiber.state = RUNNING;
    fiber.exchanges = 0;
    fiber.groups.assign(1, {});
  }
}

// Warps run one after another, each as far as it can, so that a missing barrier shows. Returns
// whether the block has more to do.
bool advance(int slot) {
  block = residents + slot;
  blockIdx.x = block->index;
  Fiber* fibers = block->fibers;
  for (int warp = 0; warp < THREADS; warp += 32)
    for (bool moved = true; moved;) {
      moved = false;
      for (int i = warp; i < warp + 32; ++i) {
        if (fibers[i].state != RUNNING) continue;
        threadIdx.x = i;
        moved = true;
        swap_stacks(&scheduler, fibers[i].stack);
      }
      for (int i = warp; i < warp + 32; ++i)
        if (fibers[i].exchanges != fibers[warp].exchanges) abort();  // a lane missed a shuffle
    }
  for (State waiting : {PARKED, AT_BARRIER}) {
    bool found = false;
    for (int i = 0; i < THREADS; ++i)
      if (fibers[i].state == waiting) {
        fibers[i].state = RUNNING;
        found = true;
      }
    if (found) return true;
  }
  return false;
}
}  // namespace

float* shared_memory() { return shared[block - residents]; }
void __syncthreads() { pause(AT_BARRIER); }
void park() { pause(PARKED); }

const unsigned long long* warp_exchange(unsigned long long value) {
  unsigned long long* all = block->lanes[me().exchanges++ % 2];
  all[threadIdx.x] = value;
  pause(RUNNING);
  return all + threadIdx.x / 32 * 32;
}

void defer_copy(float* target, const float* source, int count) {
  for (int i = 0; i < count; ++i) target[i] = __int_as_float(-1);
  me().groups.back().push_back({target, source, count});
}

void end_copy_group() { me().groups.emplace_back(); }

void finish_copies(int pending) {
  for (auto& groups = me().groups; int(groups.size()) > pending + 1; groups.pop_front())
    for (const Copy& copy : groups.front())
      for (int i = 0; i < copy.count; ++i) copy.target[i] = copy.source ? copy.source[i] : 0.0f;
}

// Returns 1 when a block wrote past its shared memory, and 2 when blocks wait for ever.
extern "C" int launch(void (*kernel)(const long long*), const long long* values, int blocks,
                      int shared_bytes, bool is_cooperative, bool rounds) {
  rounds_to_tf32 = rounds;
  entry = kernel;
  arguments = values;
  const int used = shared_bytes / 4, together = is_cooperative ? blocks : 1;
  if (together > MAX_RESIDENT) return 2;
  for (int last = blocks - 1; last >= 0; last -= together) {
    for (int slot = 0; slot < together; ++slot) begin(slot, last - slot, used);
    for (int turns = 0, is_busy = true; is_busy; ++turns) {
      if (turns > 100000) return 2;
      is_busy = false;
      for (int slot = 0; slot < together; ++slot) is_busy |= advance(slot);
    }
    for (int slot = 0; slot < together; ++slot)
      for (int i = used; i < used + GUARD; ++i)
        if (__float_as_int(shared[slot][i]) != -1) return 1;
  }
  return 0;
}
