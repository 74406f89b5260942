// What every kernel uses: its place in the grid, packs of floats, and sums in a fixed order.
#pragma once
#include <half_instructions.cu>
#include <instructions.cu>

constexpr int THREADS = 256;
constexpr int WARP = 32;
constexpr int WARPS = THREADS / WARP;

// The blocks of a launch that run one kernel, and this block's number among them.
struct Grid {
  int block, blocks;

  // A grid-stride loop: calls body(i) once for each i below `count`, a thread for each.
  template <class Body>
  void each(unsigned count, Body body) const {
    for (unsigned i = block * THREADS + threadIdx.x; i < count; i += blocks * THREADS) body(i);
  }

  // A grid-stride loop with a warp for each i: all 32 lanes make the call.
  template <class Body>
  void each_by_warp(unsigned count, Body body) const {
    for (unsigned i = block * WARPS + threadIdx.x / WARP; i < count; i += blocks * WARPS) body(i);
  }

  bool is_first_thread() const { return block == 0 && threadIdx.x == 0; }
};

inline int lane() { return threadIdx.x % WARP; }

constexpr int ceil_div(int value, int unit) { return (value + unit - 1) / unit; }
constexpr int constant_min(int a, int b) { return a < b ? a : b; }

// Whether `index` is below SIZE, when it is known to be below the next multiple of UNIT.
template <int SIZE, int UNIT>
bool is_below(unsigned index) {
  return SIZE % UNIT == 0 || index < SIZE;
}

// A 16-bit number: bfloat16, or else float16.
template <bool IS_BFLOAT16>
struct Half {
  unsigned short bits;

  Half(float value) : bits(rounded_pair<IS_BFLOAT16>(value, 0.0f)) {}
  operator float() const { return widened<IS_BFLOAT16>(bits, 0); }
};

// An even COUNT of neighbouring halves, as they lie in registers.
template <int COUNT>
struct alignas(2 * COUNT) Halves {
  unsigned pairs[COUNT / 2];
};

// COUNT neighbouring values, which move together. In memory they are floats or halves.
template <int COUNT>
struct alignas(constant_min(4 * COUNT, 16)) Pack {
  float values[COUNT];

  float& operator[](int i) { return values[i]; }
  float operator[](int i) const { return values[i]; }
  static Pack load(const float* source) { return *reinterpret_cast<const Pack*>(source); }
  void store(float* target) const { *reinterpret_cast<Pack*>(target) = *this; }

  template <bool IS_BFLOAT16>
  static Pack load(const Half<IS_BFLOAT16>* source) {
    if constexpr (COUNT == 1) {
      return {{*source}};
    } else {
      const auto halves = *reinterpret_cast<const Halves<COUNT>*>(source);
      return of([&](int i) { return widened<IS_BFLOAT16>(halves.pairs[i / 2], i % 2); });
    }
  }

  template <bool IS_BFLOAT16>
  void store(Half<IS_BFLOAT16>* target) const {
    if constexpr (COUNT == 1) {
      *target = values[0];
    } else {
      Halves<COUNT> halves;
#pragma unroll
      for (int i = 0; i < COUNT; i += 2)
        halves.pairs[i / 2] = rounded_pair<IS_BFLOAT16>(values[i], values[i + 1]);
      *reinterpret_cast<Halves<COUNT>*>(target) = halves;
    }
  }

  // The pack whose value i is make(i).
  template <class Make>
  static Pack of(Make make) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) pack[i] = make(i);
    return pack;
  }

  Pack operator+(const Pack& other) const {
    return of([&](int i) { return values[i] + other[i]; });
  }
};

// The sum of COUNT packs that lie STRIDE floats apart.
template <int V, int COUNT, int STRIDE>
Pack<V> sum_of(const float* first) {
  auto total = Pack<V>::load(first);
#pragma unroll
  for (int i = 1; i < COUNT; ++i) total = total + Pack<V>::load(first + i * STRIDE);
  return total;
}

// The address of an operand's value. Unless it is real, the value is zero and is never read.
struct Source {
  const float* address;
  bool is_real = true;

  Source only_if(bool condition) const { return {address, is_real && condition}; }
};

// Brings a small tensor into L1 early. The prefetch instruction only reaches L2, so one value of
// each 32-byte sector is copied to `unused` instead.
template <int SECTORS>
void prefetch(const void* start, float* unused) {
#if __CUDA_ARCH__ >= 800
#pragma unroll
  for (int first = 0; first < SECTORS; first += THREADS)
    if (const int i = first + threadIdx.x; i < SECTORS)
      start_copy<1>(unused + i, static_cast<const float*>(start) + 8 * i, true);
#endif
}

// The sum over each run of WIDTH lanes, in all of them. The whole warp must call it.
template <int WIDTH = WARP, class Number>
Number warp_sum(Number value) {
#pragma unroll
  for (int step = WIDTH / 2; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

// The primitives of expressions that CUDA lacks. NaN passes through each.
inline float fast_sigmoid(float x) { return 1.0f / (1.0f + exp2f(-1.44269504f * x)); }
inline float fast_tanh(float x) { return 1.0f - 2.0f * (1.0f / (1.0f + exp2f(2.88539008f * x))); }
inline float normal_cdf(float x) { return 0.5f + 0.5f * erff(0.70710678f * x); }
