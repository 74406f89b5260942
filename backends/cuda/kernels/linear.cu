// Fully connected layers, as three problems for `multiply` in product.cu. x is [rows, inputs],
// weight is [inputs, outputs] and y is [rows, outputs].
#pragma once
#include "pooling.cu"
#include "product.cu"
#include "update.cu"

// y [M, N] = x [M, K] @ weight [K, N]. The epilogue adds the bias and applies the activation.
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

// dx [M, N] = dy [M, K] @ weight [N, K]^T. The epilogue passes it back through the activation that
// made x. With `choices`, x came from max pooling: the epilogue writes each value to the chosen tap
// of the pooling's input, and zero to the others.
template <class Op>
struct LinearInputGradient {
  static constexpr bool A_ALONG_DEPTH = true, B_ALONG_DEPTH = true;

  static Source a(const Op& op, unsigned m, unsigned k) { return {op.dy + (m * Op::K + k)}; }
  static Source b(const Op& op, unsigned n, unsigned k) { return {op.weight + (n * Op::K + k)}; }

  Pack<Op::C_VECTOR> saved, choice;

  void prepare(const Op& op, unsigned m, unsigned n) {
    const unsigned at = m * Op::N + n;
    if constexpr (!Op::Activation::IS_NONE) saved = saved.load(op.x + at);
    if constexpr (Op::has_choices)
      choice = choice.load(reinterpret_cast<const float*>(op.choices + at));
  }
  void store(const Op& op, unsigned m, unsigned n, Pack<Op::C_VECTOR> value) {
    const unsigned at = m * Op::N + n;
    value = activation_gradients<Op>(saved, value);
    if constexpr (Op::has_choices) {
      using Pool = typename Op::Pool;
#pragma unroll
      for (int tap = 0; tap < Pool::TAPS; ++tap) {
        const Place to = tiled_place<Pool>(at / Pool::CHANNELS, tap);
        const unsigned position = Window<Pool>::input_number(to.row, to.z, to.y, to.x);
        where_chosen(choice, tap, value)
            .store(op.dx + (position * Pool::CHANNELS + at % Pool::CHANNELS));
      }
    } else {
      value.store(op.dx + at);
    }
  }
};

// dweight [M, N] = x [K, M]^T @ dy [K, N], and row M is dbias. The epilogue applies the solver's
// update to a parameter whose pointer is given, and else stores the gradient.
template <class Op>
struct LinearWeightGradient {
  static constexpr bool A_ALONG_DEPTH = false, B_ALONG_DEPTH = false;

  static Source a(const Op& op, unsigned m, unsigned k) { return {op.x + (k * Op::M + m)}; }
  static Source b(const Op& op, unsigned n, unsigned k) { return {op.dy + (k * Op::N + n)}; }

  static bool is_bias(unsigned m) { return Op::SUMS_COLUMNS && m == Op::M; }
  static bool applies(unsigned m) { return is_bias(m) ? Op::has_bias_weight : Op::has_weight; }
  static WeightPointers pointers_at(const Op& op, unsigned m, unsigned n) {
    if (is_bias(m))
      return WeightPointers{op.bias_weight, op.bias_first, op.bias_second, op.bias_average} + n;
    return WeightPointers{op.weight, op.first, op.second, op.average} + (m * Op::N + n);
  }

  static void prefetch_weights(const Op& op, unsigned m, unsigned n) {
    const WeightPointers at = pointers_at(op, m, n);
    prefetch_to_l2(at.weight);
    if (Op::KEEPS_FIRST) prefetch_to_l2(at.first);
    if (Op::KEEPS_SECOND) prefetch_to_l2(at.second);
    if (Op::KEEPS_AVERAGE) prefetch_to_l2(at.average);
  }

  WeightUpdate<Op, Op::C_VECTOR> weight_update;
  Controls controls;

  void prepare(const Op& op, unsigned m, unsigned n) {
    if constexpr (Op::has_controls) {
      controls.load(op.controls);
      if (applies(m)) weight_update.load(pointers_at(op, m, n));
    }
  }
  void store(const Op& op, unsigned m, unsigned n, Pack<Op::C_VECTOR> value) {
    if (!applies(m)) value.store(is_bias(m) ? op.dbias + n : op.dweight + (m * Op::N + n));
    else if constexpr (Op::has_controls)
      weight_update.apply(op, pointers_at(op, m, n), controls, value);
  }
};

// With few rows and few outputs, a product's tiles are mostly empty. The two narrow kernels give
// each row a block instead, and so run in one launch with the loss between them.
//
// Here a block's threads form [SLICES, N]. Thread (s, n) sums every SLICES-th input from s on for
// output n, so neighbours read neighbouring weights. Slice 0 adds the slices from shared memory.
template <class Op>
void narrow_output(const Op& op, Grid grid) {
  constexpr int SLICES = constant_min(THREADS / Op::N, Op::K), ROUNDS = Op::K / SLICES;
  const unsigned slice = threadIdx.x / Op::N;
  float* sums = shared_memory();
  for (unsigned row = grid.block; row < Op::M; row += grid.blocks) {
    LinearOutput<Op> problem;
    if (slice < SLICES) {
      const float *x = op.x + (row * Op::K + slice), *weight = op.weight + threadIdx.x;
      problem.prepare(op, row, threadIdx.x % Op::N);
      float sum = 0.0f;
#pragma unroll 32
      for (int i = 0; i < ROUNDS; ++i) sum += x[i * SLICES] * weight[i * SLICES * Op::N];
      if (slice < Op::K % SLICES) sum += x[ROUNDS * SLICES] * weight[ROUNDS * SLICES * Op::N];
      sums[threadIdx.x] = sum;
    }
    __syncthreads();
    if (slice == 0)
      problem.store(op, row, threadIdx.x, sum_of<1, SLICES, Op::N>(sums + threadIdx.x));
    if (row + grid.blocks < Op::M) __syncthreads();
  }
}

// The product before a small recurrent layer. A block takes a sample's STEPS rows, so it can go on
// with that sample's time steps. A thread takes every THREADS-th of the rows' outputs, and sums
// each over the K inputs.
template <class Op>
void project_samples(const Op& op, Grid grid) {
  constexpr int SIZE = Op::STEPS * Op::N, ROUNDS = ceil_div(SIZE, THREADS);
  constexpr int GROUP = constant_min(ROUNDS, 8);
  for (unsigned top = grid.block * Op::STEPS; top < Op::M; top += grid.blocks * Op::STEPS)
    for (unsigned first = threadIdx.x; first < SIZE; first += GROUP * THREADS) {
      LinearOutput<Op> problems[GROUP];
      float sums[GROUP] = {};
#pragma unroll
      for (int i = 0; i < GROUP; ++i) {  // no store yet, so that all loads wait together
        const unsigned at = min(first + i * THREADS, SIZE - 1u);
        const float *x = op.x + (top + at / Op::N) * Op::K, *weight = op.weight + at % Op::N;
        problems[i].prepare(op, top + at / Op::N, at % Op::N);
#pragma unroll 16
        for (int k = 0; k < Op::K; ++k) sums[i] += x[k] * weight[k * Op::N];
      }
#pragma unroll
      for (int i = 0; i < GROUP; ++i)
        if (const unsigned at = first + i * THREADS; at < SIZE)
          problems[i].store(op, top + at / Op::N, at % Op::N, {{sums[i]}});
    }
}

// A block takes a row of dx. A thread takes every THREADS-th input, GROUP of them at a time, and
// sums each over the K outputs.
template <class Op>
void narrow_input_gradient(const Op& op, Grid grid) {
  constexpr int ROUNDS = ceil_div(Op::N, THREADS), GROUP = constant_min(ROUNDS, 4);
  for (unsigned row = grid.block; row < Op::M; row += grid.blocks)
    for (unsigned first = threadIdx.x; first < Op::N; first += GROUP * THREADS) {
      LinearInputGradient<Op> problems[GROUP];
      float sums[GROUP] = {};
#pragma unroll
      for (int i = 0; i < GROUP; ++i) {  // no store yet, so that all loads wait together
        const unsigned input = min(first + i * THREADS, Op::N - 1u);
        const float *dy = op.dy + row * Op::K, *weight = op.weight + input * Op::K;
        problems[i].prepare(op, row, input);
#pragma unroll
        for (int k = 0; k < Op::K; ++k) sums[i] += dy[k] * weight[k];
      }
#pragma unroll
      for (int i = 0; i < GROUP; ++i)
        if (first + i * THREADS < Op::N)
          problems[i].store(op, row, first + i * THREADS, {{sums[i]}});
    }
}
