// The solvers' updates, gradient accumulation and clipping. Op::solver_step is the rule for one
// weight, printed from backends/solver_rules.py.
#pragma once
#include "common.cu"

// The batch's numbers, in registers; the compiler drops those that a rule does not use.
struct Controls {
  float cells[Control::COUNT];

  void load(const float* controls) {
#pragma unroll
    for (int i = 0; i < Control::COUNT; ++i) cells[i] = controls[i];
  }
  float operator[](int cell) const { return cells[cell]; }
};

// Where a weight lies, and the solver's state for it.
struct WeightPointers {
  float *weight, *first, *second, *average;

  WeightPointers operator+(unsigned at) const {
    return {weight + at, first + at, second + at, average + at};
  }
};

// V weights and their state. Loading is apart from applying, so that it can start before the
// gradient is known.
template <class Op, int V>
struct WeightUpdate {
  Pack<V> weight, first, second, average;

  void load(WeightPointers at) {
    weight = Pack<V>::load(at.weight);
    if (Op::KEEPS_FIRST) first = Pack<V>::load(at.first);
    if (Op::KEEPS_SECOND) second = Pack<V>::load(at.second);
    if (Op::KEEPS_AVERAGE) average = Pack<V>::load(at.average);
  }

  void apply(const Op& op, WeightPointers at, const Controls& n, Pack<V> gradients) {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      const float gradient = Op::has_factor ? gradients[i] * op.factor[0] : gradients[i];
      Op::solver_step(n, gradient, weight[i], first[i], second[i], average[i]);
    }
    weight.store(at.weight);
    if (Op::KEEPS_FIRST) first.store(at.first);
    if (Op::KEEPS_SECOND) second.store(at.second);
    if (Op::KEEPS_AVERAGE) average.store(at.average);
  }
};

// One step of the solver on SIZE weights, with a thread for each pack. A conditional update does
// nothing on batches that only accumulate.
template <class Op>
void update(const Op& op, Grid grid) {
  constexpr int V = Op::VECTOR;
  Controls controls;
  controls.load(op.controls);
  if (Op::IS_CONDITIONAL && controls[Control::APPLIES] == 0.0f) return;
  grid.each(Op::SIZE / V, [&](unsigned i) {
    WeightUpdate<Op, V> weight_update = {};
    const WeightPointers at = WeightPointers{op.weight, op.first, op.second, op.average} + i * V;
    weight_update.load(at);
    weight_update.apply(op, at, controls, Pack<V>::load(op.dweight + i * V));
  });
}

// Adds the gradient x to total, or starts total anew from it, with a thread for each pack.
template <class Op>
void accumulate(const Op& op, Grid grid) {
  constexpr int V = Op::VECTOR;
  const bool continues = op.controls[Control::CONTINUES] != 0.0f;
  grid.each(Op::SIZE / V, [&](unsigned i) {
    const auto value = Pack<V>::load(op.x + i * V);
    (continues ? value + Pack<V>::load(op.total + i * V) : value).store(op.total + i * V);
  });
}

// Sums the squares of x into squares [PARTS], in float64 so that they cannot overflow. A warp takes
// a part: every PARTS-th group of 32 values.
template <class Op>
void sum_squares(const Op& op, Grid grid) {
  grid.each_by_warp(Op::PARTS, [&](unsigned part) {
    double total = 0.0;
#pragma unroll 8
    for (unsigned i = part * WARP + lane(); i < Op::SIZE; i += Op::PARTS * WARP)
      total += double(op.x[i]) * op.x[i];
    total = warp_sum(total);
    if (lane() == 0) op.squares[part] = total;
  });
}

// One warp adds up the parts, and stores factor = min(1, clip norm / gradient norm).
template <class Op>
void finalize_clip_factor(const Op& op, Grid grid) {
  grid.each_by_warp(1, [&](unsigned) {
    double total = 0.0;
#pragma unroll 8
    for (int part = lane(); part < Op::PARTS; part += WARP) total += op.squares[part];
    const float ratio = op.controls[Control::CLIP_NORM] / (sqrt(warp_sum(total)) + 1e-6);
    if (lane() == 0) op.factor[0] = ratio > 1.0f ? 1.0f : ratio;
  });
}
