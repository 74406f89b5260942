// The update of a linear layer's weight from a batch of few rows, where the time goes into moving
// the weight. The gradient is a sum of K outer products, and is never stored.
#pragma once
#include "update.cu"

// x is [K, M], dy is [K, N] and weight is [M, N]. A block takes TALL inputs by ACROSS packs of 4
// outputs, with those inputs of x transposed in shared memory. A thread holds its pack of every row
// of dy in registers, and updates that pack for EACH neighbouring inputs.
template <class Op>
void outer_update(const Op& op, Grid grid) {
  constexpr int EACH = Op::EACH, TALL = THREADS / Op::ACROSS * EACH, PITCH = ceil_div(Op::K, 4) * 4;
  constexpr int STRIPS = ceil_div(Op::N, 4 * Op::ACROSS);
  float* x = shared_memory();  // [TALL, PITCH]
  Controls controls;
  controls.load(op.controls);
  for (unsigned item = grid.block; item < ceil_div(Op::M, TALL) * STRIPS; item += grid.blocks) {
    const unsigned top = item / STRIPS * TALL, first = threadIdx.x / Op::ACROSS * EACH;
    const unsigned n = (item % STRIPS * Op::ACROSS + threadIdx.x % Op::ACROSS) * 4;
    const int count = n < Op::N ? Op::M - int(top + first) : 0;
    const WeightPointers at =
        WeightPointers{op.weight, op.first, op.second, op.average} + ((top + first) * Op::N + n);
    for (unsigned i = threadIdx.x; i < TALL * Op::K; i += THREADS)
      start_copy<1>(x + i % TALL * PITCH + i / TALL, op.x + (i / TALL * Op::M + top + i % TALL),
                    top + i % TALL < Op::M);
    end_copy_group();
    Pack<4> dy[Op::K];
    WeightUpdate<Op, 4> weight_updates[EACH];
#pragma unroll
    for (int k = 0; k < Op::K; ++k) dy[k] = Pack<4>::load(op.dy + min(n, Op::N - 4u) + k * Op::N);
#pragma unroll
    for (int i = 0; i < EACH; ++i)
      if (i < count) weight_updates[i].load(at + i * Op::N);
    __syncwarp();  // keeps the compiler from putting the loads off until the copies are in
    await_copies<0>();
    __syncthreads();
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      Pack<4> gradient = {};
#pragma unroll
      for (int k = 0; k < Op::K; ++k) {
        const float factor = Pack<4>::load(x + (first + i) * PITCH + k / 4 * 4)[k % 4];
        gradient = gradient.of([&](int v) { return gradient[v] + factor * dy[k][v]; });
      }
      if (i < count) weight_updates[i].apply(op, at + i * Op::N, controls, gradient);
    }
    __syncthreads();
  }
}
