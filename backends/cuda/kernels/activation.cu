// The epilogues that apply an activation inside other kernels. Op::Activation has its formula and
// its derivative, printed from backends/activations.py.
#pragma once
#include "common.cu"

template <class Kind>
float activated(float x) {
  return Kind::forward(x);
}

// The gradient of an activation's input. `saved` is the activation's output when the derivative
// follows from that, and else its input.
template <class Kind>
float activation_gradient(float saved, float dy) {
  return Kind::backward(saved, dy);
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
