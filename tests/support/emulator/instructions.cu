// Stands in for a GPU, so that the CUDA kernels' logic is tested where there is none. Each thread
// of a block is a fiber, which runs until it meets a barrier or a warp instruction.
#pragma once

// Declared here, since <math.h> would take a third of each build.
using size_t = decltype(sizeof 0);
extern "C" {
float expf(float), exp2f(float), logf(float), sqrtf(float), erff(float), fabsf(float),
    floorf(float);
float fmaxf(float, float);
double sqrt(double);
}
#define memcpy __builtin_memcpy

#define __global__
#define __device__
#define __launch_bounds__(threads, residents)

struct Coordinate {
  unsigned x;
};
extern Coordinate threadIdx, blockIdx;
extern bool rounds_to_tf32;
float* shared_memory();
void __syncthreads();
const unsigned long long* warp_exchange(unsigned long long value);  // every lane's, in lane order
void park();                                                        // lets every other warp run
void defer_copy(float* target, const float* source, int count);
void end_copy_group();
void finish_copies(int pending);

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
#define __expf expf
inline float __int_as_float(int bits) {
  float value;
  memcpy(&value, &bits, 4);
  return value;
}
inline int __float_as_int(float value) {
  int bits;
  memcpy(&bits, &value, 4);
  return bits;
}

template <class Number>
Number __shfl_xor_sync(unsigned, Number value, int step) {
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  memcpy(&value, warp_exchange(bits) + (threadIdx.x % 32 ^ step), sizeof value);
  return value;
}

inline void __syncwarp() { warp_exchange(0); }
inline void await_previous_launch() {}
inline void prefetch_to_l2(const void*) {}

inline void load_across_blocks(float (&values)[4], const float* source) {
  memcpy(values, source, 16);
}
inline void store_across_blocks(float* target, float value) { *target = value; }
inline void store_across_blocks(float* target, float first, float second) {
  target[0] = first;
  target[1] = second;
}

inline void announce_arrival(int* count) { ++*count; }
inline int count_arrivals(const int* count) { return *(const volatile int*)count; }

bool any_lane_waits(bool waits);

void load_matrices(float (&values)[4], const float* row);

// Copies land as late as the hardware allows, so a missing wait reads poison.
template <int COUNT>
void start_copy(float* target, const float* source, bool is_real) {
  if ((size_t(target) | size_t(source)) % (4 * COUNT)) __builtin_trap();
  defer_copy(target, is_real ? source : nullptr, COUNT);
}
template <int PENDING>
void await_copies() {
  finish_copies(PENDING);
}

// Keeps full precision, so that the tensor-core path's indexing meets the same tolerance as the
// rest. With `rounds_to_tf32`, it scales and truncates to 10 bits of fraction, as on a GPU.
inline unsigned to_tf32(float value) {
  if (!rounds_to_tf32) return __float_as_int(value);
  return __float_as_int(value * (1.0f + 0.7213f / 2048)) & ~0x1FFF;
}

void multiply_tf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]);
