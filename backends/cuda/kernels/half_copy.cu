// Makes the 16-bit copy of a tensor that large products read.
#pragma once
#include "common.cu"

// The largest of the block's values, in every thread. Uses WARPS floats of shared memory.
inline float block_max(float value) {
  float* shared = shared_memory();
#pragma unroll
  for (int step = WARP / 2; step > 0; step /= 2)
    value = fmaxf(value, __shfl_xor_sync(~0u, value, step));
  if (lane() == 0) shared[threadIdx.x / WARP] = value;
  __syncthreads();
#pragma unroll
  for (int warp = 0; warp < WARPS; ++warp) value = fmaxf(value, shared[warp]);
  __syncthreads();
  return value;
}

// Finds the largest magnitude in each of PARTS parts of x. A block takes a part: every PARTS-th
// run of THREADS packs.
template <class Op>
void find_peaks(const Op& op, Grid grid) {
  constexpr unsigned V = Op::VECTOR;
  for (unsigned part = grid.block; part < Op::PARTS; part += grid.blocks) {
    float peak = 0.0f;
#pragma unroll 8
    for (unsigned i = part * THREADS + threadIdx.x; i < Op::SIZE / V; i += Op::PARTS * THREADS) {
      const auto pack = Pack<V>::load(op.x + i * V);
#pragma unroll
      for (int v = 0; v < V; ++v) peak = fmaxf(peak, fabsf(pack[v]));
    }
    peak = block_max(peak);
    if (threadIdx.x == 0) op.peaks[part] = peak;
  }
}

// Rounds x [ROWS, WIDTH] to copy [ROWS, PITCH], with zeros as padding. A thread takes 8 values, the
// last ones first, since L2 may still hold those.
//
// float16 has the 11 bits of TF32, but not its range. So with `peaks`, the copy holds multiples of
// a unit: the power of two that puts the largest magnitude between 2^14 and 2^15.
template <class Op>
void copy_to_halves(const Op& op, Grid grid) {
  constexpr unsigned V = Op::VECTOR, ACROSS = Op::PITCH / 8, CHUNKS = Op::ROWS * ACROSS;
  float scale = 1.0f;
  if constexpr (Op::has_peaks) {
    float peak = 0.0f;
    for (int part = threadIdx.x; part < Op::PARTS; part += THREADS)
      peak = fmaxf(peak, op.peaks[part]);
    const int unit_exponent = max((__float_as_int(block_max(peak)) >> 23) - 14, 1);  // plus 127
    scale = __int_as_float(254 - unit_exponent << 23);
    if (grid.is_first_thread()) op.unit[0] = __int_as_float(unit_exponent << 23);
  }
  grid.each(CHUNKS, [&](unsigned from_end) {
    const unsigned chunk = CHUNKS - 1 - from_end, column = chunk % ACROSS * 8;
    const auto* first = op.x + (chunk / ACROSS * Op::WIDTH + column);
    Pack<V> packs[8 / V] = {};
#pragma unroll
    for (int i = 0; i < 8; i += V)
      if (Op::WIDTH == Op::PITCH || column + i < Op::WIDTH) packs[i / V] = Pack<V>::load(first + i);
    Pack<8>::of([&](int i) { return packs[i / V][i % V] * scale; }).store(op.copy + chunk * 8);
  });
}
