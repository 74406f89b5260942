// Fully connected layers, as three products. weight is [inputs, outputs].
#pragma once
#include "activation.cu"
#include "product.cu"
#include "update.cu"

template <class Op>
struct LinearOutput {
  static constexpr bool A_ALONG_DEPTH = true, B_ALONG_DEPTH = false;

  static Source a(const Op& op, unsigned m, unsigned k) { return {op.x + (m * Op::K + k)}; }
  static Source b(const Op& op, unsigned n, unsigned k) { return {op.weight + (k * Op::N + n)}; }

  Pack<Op::C_VECTOR> bias;

  void prepare(const Op& op, unsigned m, unsigned n) {
    if constexpr (Op::has_bias) bias = bias.load(op.bias + n);
  }
  void store(const Op& op, unsigned m, unsigned n, Pack<Op::C_VECTOR> value) {
    store_output(op, m * Op::N + n, Op::has_bias ? value + bias : value);
  }
};

template <class Op>
struct LinearInputGradient {
  static constexpr bool A_ALONG_DEPTH = true, B_ALONG_DEPTH = true;

  static Source a(const Op& op, unsigned m, unsigned k) { return {op.dy + (m * Op::K + k)}; }
  static Source b(const Op& op, unsigned n, unsigned k) { return {op.weight + (n * Op::K + k)}; }

  Pack<Op::C_VECTOR> saved;

  void prepare(const Op& op, unsigned m, unsigned n) {
    if constexpr (Op::has_x) saved = saved.load(op.x + (m * Op::N + n));
  }
  void store(const Op& op, unsigned m, unsigned n, Pack<Op::C_VECTOR> value) {
    gated<Op>(saved, value).store(op.dx + (m * Op::N + n));
  }
};

// Rows are the inputs, and one more for the bias.
template <class Op>
struct LinearWeightGradient {
  static constexpr bool A_ALONG_DEPTH = false, B_ALONG_DEPTH = false;

  static Source a(const Op& op, unsigned m, unsigned k) {
    return {m < Op::INPUTS ? op.x + (k * Op::INPUTS + m) : BIAS_ROW.values};
  }
  static Source b(const Op& op, unsigned n, unsigned k) { return {op.dy + (k * Op::N + n)}; }

  Learner<Op, Op::C_VECTOR> learner;
  Controls controls;

  void prepare(const Op& op, unsigned m, unsigned n) {
    if constexpr (!Op::has_dweight) {
      controls.load(op.controls);
      if (m < Op::INPUTS) learner.load(op, m * Op::N + n);
    }
  }
  void store(const Op& op, unsigned m, unsigned n, Pack<Op::C_VECTOR> value) {
    if (m == Op::INPUTS) value.store(op.dbias + n);
    else if constexpr (Op::has_dweight) value.store(op.dweight + (m * Op::N + n));
    else learner.apply(op, m * Op::N + n, controls, value);
  }
};

// With few rows and few outputs, a product's tiles are mostly empty. These two give each row a
// block instead, and so run in one launch with the loss between them.
template <class Op>
void narrow_output(const Op& op, Grid grid) {
  constexpr int SLICES = THREADS / Op::N;
  float* sums = shared_memory();
  for (unsigned row = grid.block; row < Op::M; row += grid.blocks) {
    const int slice = threadIdx.x / Op::N;
    float sum = Op::has_bias && slice == 0 ? op.bias[threadIdx.x] : 0.0f;
#pragma unroll 32
    for (int first = 0; first < Op::K; first += SLICES)
      if (slice < SLICES && first + slice < Op::K)
        sum += op.x[row * Op::K + first + slice] * op.weight[first * Op::N + threadIdx.x];
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (slice == 0) {
#pragma unroll 32
      for (int other = 1; other < min(SLICES, Op::K); ++other)
        sum += sums[other * Op::N + threadIdx.x];
      store_output(op, row * Op::N + threadIdx.x, Pack<1>{{sum}});
    }
    __syncthreads();
  }
}

template <class Op>
void narrow_input_gradient(const Op& op, Grid grid) {
  for (unsigned row = grid.block; row < Op::M; row += grid.blocks)
    for (unsigned input = threadIdx.x; input < Op::N; input += THREADS) {
      float sum = 0.0f;
#pragma unroll
      for (int k = 0; k < Op::K; ++k) sum += op.dy[row * Op::K + k] * op.weight[input * Op::K + k];
      store_gradient(op, row * Op::N + input, Pack<1>{{sum}});
    }
}
