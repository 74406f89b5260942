// The update of a linear layer's weight from a few rows, where the time goes into moving the
// weight. A thread holds a pack of outputs of every row of dy, and takes those outputs of EACH
// inputs. A block is ACROSS such packs wide. M, N and K are the inputs, the outputs and the rows.
#pragma once
#include "update.cu"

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
    const Stored at =
        Stored{op.weight, op.first, op.second, op.average} + ((top + first) * Op::N + n);
    for (unsigned i = threadIdx.x; i < TALL * Op::K; i += THREADS)
      start_copy<1>(x + i % TALL * PITCH + i / TALL, op.x + (i / TALL * Op::M + top + i % TALL),
                    top + i % TALL < Op::M);
    end_copy_group();
    Pack<4> dy[Op::K];
    Learner<Op, 4> learners[EACH];
#pragma unroll
    for (int k = 0; k < Op::K; ++k) dy[k] = Pack<4>::load(op.dy + min(n, Op::N - 4u) + k * Op::N);
#pragma unroll
    for (int i = 0; i < EACH; ++i)
      if (i < count) learners[i].load(at + i * Op::N);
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
      if (i < count) learners[i].apply(op, at + i * Op::N, controls, gradient);
    }
    __syncthreads();
  }
}
