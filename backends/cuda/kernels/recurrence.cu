// Recurrent layers. When the weights fit a block's registers, a block takes a sample through all
// its steps. A wider layer takes two launches a step: a product, then the cells.
#pragma once
#include "cells.cu"

// A thread's HIDDEN weights, and their product with a vector in shared memory.
template <int HIDDEN>
struct Weights {
  static constexpr int PADDED = ceil_div(HIDDEN, 4) * 4;
  float values[HIDDEN];

  Weights(const float* first, int stride, bool is_used) {
#pragma unroll
    for (int i = 0; i < HIDDEN; ++i) values[i] = is_used ? first[i * stride] : 0.0f;
  }

  float times(const float* vector) const {
    float sums[4] = {};
#pragma unroll
    for (int first = 0; first < HIDDEN; first += 4) {
      const auto pack = Pack<4>::load(vector + first);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        if (first + i < HIDDEN) sums[i] += values[first + i] * pack[i];
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
};

template <class Op>
void run_sequences(const Op& op, Grid grid) {
  constexpr int H = Op::HIDDEN, G = Op::GATES, STEP = Op::DIRECTION ? -1 : 1;
  const int me = threadIdx.x;  // a column of the weights; and below H, a unit
  const Weights<H> weights(op.weight + me, G * H, me < G * H);
  const float bias = me < G * H ? op.bias[me] : 0.0f;
  float *state = shared_memory(), *sums = state + Weights<H>::PADDED;
  for (int sample = grid.block; sample < Op::BATCH; sample += grid.blocks) {
    const int length = op.lengths[sample];
    unsigned row = sample * Op::STEPS + (Op::DIRECTION ? length - 1 : 0);
    float h = 0.0f, c = 0.0f;
    ForwardStep<Op> next = {};
    if (me < H && length) next.load(op, row, me);
    for (int tick = 0; tick < length; ++tick, row += STEP) {
      ForwardStep<Op> step = next;
      if (me < H) state[me] = h;
      if (me < H && tick + 1 < length) next.load(op, row + STEP, me);
      __syncthreads();
      sums[me] = weights.times(state) + bias;
      __syncthreads();
      if (me < H) {
        float hidden[G];
#pragma unroll
        for (int gate = 0; gate < G; ++gate) hidden[gate] = sums[gate * H + me];
        step.run(op, row, me, hidden, h, c);
      }
    }
    if (me >= H) continue;
    if (Op::IS_LAST) op.y[Unit<Op>::output_at(sample * Op::STEPS, me)] = h;
    for (int step = length; step < Op::STEPS; ++step)
      ForwardStep<Op>::skip(op, sample * Op::STEPS + step, me);
  }
}

template <class Op>
void run_sequences_backward(const Op& op, Grid grid) {
  constexpr int H = Op::HIDDEN, G = Op::GATES, STEP = Op::DIRECTION ? 1 : -1;
  constexpr int PADDED = Weights<H>::PADDED;
  const int me = threadIdx.x, my_gate = min(me / H, G - 1);  // one gate's share of unit me % H
  const Weights<H> weights(op.weight + (me % H * G + my_gate) * H, 1, me < G * H);
  float *gradients = shared_memory(), *sums = gradients + G * PADDED;
  for (int sample = grid.block; sample < Op::BATCH; sample += grid.blocks) {
    const int length = op.lengths[sample];
    unsigned row = sample * Op::STEPS + (Op::DIRECTION ? 0 : length - 1);
    float dh = 0.0f, carried = 0.0f;
    BackwardStep<Op> next = {};
    if (me < H && length) next.load(op, row, me, length);
    for (int tick = 0; tick < length; ++tick, row += STEP) {
      if (me < H) {
        const BackwardStep<Op> step = next;
        if (tick + 1 < length) next.load(op, row + STEP, me, length);
        float d[G];
        step.run(op, row, me, dh, carried, d);
#pragma unroll
        for (int gate = 0; gate < G; ++gate) gradients[gate * PADDED + me] = d[gate];
      }
      __syncthreads();
      sums[me] = weights.times(gradients + my_gate * PADDED);
      __syncthreads();
      dh = 0.0f;
#pragma unroll
      for (int gate = 0; gate < G; ++gate) dh += me < H ? sums[gate * H + me] : 0.0f;
    }
    for (int step = length; me < H && step < Op::STEPS; ++step)
      BackwardStep<Op>::skip(op, sample * Op::STEPS + step, me);
  }
}

// The product that ran before this step left [SPLITS, SIZE] sums; before the first step, none.
template <int SIZE, class Op>
float product_sum(const Op& op, unsigned at) {
  float total = 0.0f;
  if (op.tick > 0)
#pragma unroll 8
    for (int split = 0; split < Op::SPLITS; ++split) total += op.partials[split * SIZE + at];
  return total;
}

template <class Op>
void run_step(const Op& op, Grid grid) {
  constexpr int H = Op::HIDDEN, G = Op::GATES;
  const int time = Op::DIRECTION ? Op::STEPS - 1 - op.tick : op.tick;
  grid.each(Op::BATCH * H, [&](unsigned at) {
    const unsigned sample = at / H, unit = at % H, row = sample * Op::STEPS + time;
    float h = op.tick ? op.state[at] : 0.0f, c = op.tick ? op.carried[at] : 0.0f;
    if (time < op.lengths[sample]) {
      ForwardStep<Op> step;
      step.load(op, row, unit);
      float hidden[G];
#pragma unroll
      for (int gate = 0; gate < G; ++gate)
        hidden[gate] = op.bias[gate * H + unit] +
                       product_sum<Op::BATCH * G * H>(op, Unit<Op>::gate_at(sample, gate, unit));
      step.run(op, row, unit, hidden, h, c);
    } else {
      ForwardStep<Op>::skip(op, row, unit);
    }
    op.state[at] = h, op.carried[at] = c;
    if (Op::IS_LAST && op.tick == Op::STEPS - 1) op.y[Unit<Op>::output_at(row, unit)] = h;
  });
}

template <class Op>
void run_step_backward(const Op& op, Grid grid) {
  constexpr int H = Op::HIDDEN, G = Op::GATES;
  const int time = Op::DIRECTION ? op.tick : Op::STEPS - 1 - op.tick;
  grid.each(Op::BATCH * H, [&](unsigned at) {
    const unsigned sample = at / H, unit = at % H, row = sample * Op::STEPS + time;
    const int length = op.lengths[sample];
    float carried = op.tick ? op.carried[at] : 0.0f, d[G] = {};
    if (time < length) {
      BackwardStep<Op> step;
      step.load(op, row, unit, length);
      step.run(op, row, unit, product_sum<Op::BATCH * H>(op, at), carried, d);
    } else {
      BackwardStep<Op>::skip(op, row, unit);
    }
    op.carried[at] = carried;
#pragma unroll
    for (int gate = 0; gate < G; ++gate) op.state[Unit<Op>::gate_at(sample, gate, unit)] = d[gate];
  });
}
