// Elementwise activations, and the epilogues that apply them inside other kernels. NaN passes
// through every activation.
#pragma once
#include "common.cu"

inline float fast_sigmoid(float x) { return 1.0f / (1.0f + exp2f(-1.44269504f * x)); }
inline float fast_tanh(float x) { return 1.0f - 2.0f * (1.0f / (1.0f + exp2f(2.88539008f * x))); }
inline float normal_cdf(float x) { return 0.5f + 0.5f * erff(0.70710678f * x); }

template <class Kind>
float activated(float x) {
  if (Kind::IS_RELU) return x < 0.0f ? 0.0f : x;
  if (Kind::IS_LEAKY_RELU) return x < 0.0f ? x * Kind::SLOPE : x;
  if (Kind::IS_GELU) return x * normal_cdf(x);
  if (Kind::IS_SIGMOID) return fast_sigmoid(x);
  if (Kind::IS_TANH) return fast_tanh(x);
  return x;
}

// The gradient of an activation's input. `saved` is the activation's output when the derivative
// follows from that, and else its input.
template <class Kind>
float activation_gradient(float saved, float dy) {
  if (Kind::IS_RELU) return saved > 0.0f ? dy : 0.0f;
  if (Kind::IS_LEAKY_RELU) return saved > 0.0f ? dy : dy * Kind::SLOPE;
  if (Kind::IS_GELU)
    return dy * (normal_cdf(saved) + saved * 0.39894228f * __expf(-0.5f * saved * saved));
  if (Kind::IS_SIGMOID) return dy * saved * (1.0f - saved);
  if (Kind::IS_TANH) return dy * (1.0f - saved * saved);
  return dy;
}

// The epilogue of a forward op: stores the activation of `value` at y[at].
template <class Op, int COUNT>
void store_output(const Op& op, unsigned at, Pack<COUNT> value) {
  Pack<COUNT>::of([&](int i) {
    return activated<typename Op::Activation>(value[i]);
  }).store(op.y + at);
}

template <class Op, int COUNT>
Pack<COUNT> activation_gradients(Pack<COUNT> saved, Pack<COUNT> value) {
  return value.of(
      [&](int i) { return activation_gradient<typename Op::Activation>(saved[i], value[i]); });
}

// The epilogue of a backward op: passes `value` back through the activation that made x, and stores
// it at dx[at].
template <class Op, int COUNT>
void store_gradient(const Op& op, unsigned at, Pack<COUNT> value) {
  if constexpr (!Op::Activation::IS_NONE)
    value = activation_gradients<Op>(value.load(op.x + at), value);
  value.store(op.dx + at);
}

// y = activation(x), in a grid-stride loop. A thread takes one pack of the SIZE values at a time.
template <class Op>
void activate(const Op& op, Grid grid) {
  constexpr int V = Op::VECTOR;
  grid.each(Op::SIZE / V,
            [&](unsigned i) { store_output(op, i * V, Pack<V>::load(op.x + i * V)); });
}

// dx = dy * the activation's derivative, in a grid-stride loop with a thread for each pack.
template <class Op>
void activate_backward(const Op& op, Grid grid) {
  constexpr int V = Op::VECTOR;
  grid.each(Op::SIZE / V,
            [&](unsigned i) { store_gradient(op, i * V, Pack<V>::load(op.dy + i * V)); });
}
