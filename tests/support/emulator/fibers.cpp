// Runs a launch on the host: block after block, last first, each as fibers. x86-64 only.
#include <stdlib.h>

#include <deque>
#include <vector>

#include "instructions.cu"

Coordinate threadIdx, blockIdx;

// Saves the callee-saved registers and the stack pointer, and resumes another stack.
extern "C" void swap_stacks(void** from, void* to);
asm(".text\nswap_stacks:\n"
    "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n");

namespace {
constexpr int MAX_THREADS = 1024, STACK_WORDS = 8192, SHARED_FLOATS = 65536;

struct Copy { float* target; const float* source; int count; };
struct Fiber {
  void* stack;
  bool is_done, at_barrier;
  unsigned exchanges;
  std::deque<std::vector<Copy>> groups;
};

Fiber fibers[MAX_THREADS];
alignas(16) void* stacks[MAX_THREADS][STACK_WORDS];
alignas(16) float shared[SHARED_FLOATS];
unsigned long long lanes[2][MAX_THREADS];
void* scheduler;
void (*entry)(const long long*);
const long long* arguments;

void pause() { swap_stacks(&fibers[threadIdx.x].stack, scheduler); }

void start() {
  entry(arguments);
  fibers[threadIdx.x].is_done = true;
  pause();
}

// Warps run one after another, each as far as its next barrier, so that a missing barrier shows.
void run_block(int threads) {
  for (int i = 0; i < threads; ++i) {
    stacks[i][STACK_WORDS - 2] = reinterpret_cast<void*>(start);
    Fiber& fiber = fibers[i];
    fiber.stack = &stacks[i][STACK_WORDS - 8];
    fiber.is_done = fiber.at_barrier = false;
    fiber.exchanges = 0;
    fiber.groups.assign(1, {});
  }
  for (bool is_waiting = true; is_waiting;) {
    for (int warp = 0; warp < threads; warp += 32)
      for (bool moved = true; moved;) {
        moved = false;
        for (int i = warp; i < warp + 32; ++i) {
          if (fibers[i].is_done || fibers[i].at_barrier) continue;
          threadIdx.x = i, moved = true;
          swap_stacks(&scheduler, fibers[i].stack);
        }
        for (int i = warp; i < warp + 32; ++i)
          if (fibers[i].exchanges != fibers[warp].exchanges) abort();  // a lane missed a shuffle
      }
    is_waiting = false;
    for (int i = 0; i < threads; ++i) is_waiting |= fibers[i].at_barrier, fibers[i].at_barrier = false;
  }
}
}  // namespace

float* shared_memory() { return shared; }

void __syncthreads() {
  fibers[threadIdx.x].at_barrier = true;
  pause();
}

const unsigned long long* exchange(unsigned long long value) {
  unsigned long long* all = lanes[fibers[threadIdx.x].exchanges++ % 2];
  all[threadIdx.x] = value;
  pause();
  return all + threadIdx.x / 32 * 32;
}

void defer_copy(float* target, const float* source, int count) {
  for (int i = 0; i < count; ++i) target[i] = NAN;
  fibers[threadIdx.x].groups.back().push_back({target, source, count});
}

void end_copy_group() { fibers[threadIdx.x].groups.emplace_back(); }

void finish_copies(int pending) {
  for (auto& groups = fibers[threadIdx.x].groups; int(groups.size()) > pending + 1; groups.pop_front())
    for (const Copy& copy : groups.front())
      for (int i = 0; i < copy.count; ++i) copy.target[i] = copy.source ? copy.source[i] : 0.0f;
}

// Returns 1 when a block wrote past its shared memory.
extern "C" int launch(void (*kernel)(const long long*), const long long* values, int blocks,
                      int threads, int shared_bytes) {
  entry = kernel, arguments = values;
  const int used = shared_bytes / 4, guard = 1024;
  for (int block = blocks - 1; block >= 0; --block) {
    memset(shared, 0xFF, 4 * (used + guard));
    blockIdx.x = block;
    run_block(threads);
    for (int i = used; i < used + guard; ++i)
      if (__float_as_int(shared[i]) != -1) return 1;
  }
  return 0;
}

