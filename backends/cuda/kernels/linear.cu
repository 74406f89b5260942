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

  static void store(const Op& op, unsigned m, unsigned n, Pack<Op::C_VECTOR> value) {
    if constexpr (Op::has_bias) value = value + value.load(op.bias + n);
    store_output(op, m * Op::N + n, value);
  }
};

template <class Op>
struct LinearInputGradient {
  static constexpr bool A_ALONG_DEPTH = true, B_ALONG_DEPTH = true;

  static Source a(const Op& op, unsigned m, unsigned k) { return {op.dy + (m * Op::K + k)}; }
  static Source b(const Op& op, unsigned n, unsigned k) { return {op.weight + (n * Op::K + k)}; }

  static void store(const Op& op, unsigned m, unsigned n, Pack<Op::C_VECTOR> value) {
    store_gradient(op, m * Op::N + n, value);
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

  static void store(const Op& op, unsigned m, unsigned n, Pack<Op::C_VECTOR> value) {
    if (m == Op::INPUTS) value.store(op.dbias + n);
    else if constexpr (Op::has_dweight) value.store(op.dweight + (m * Op::N + n));
    else apply_gradient(op, m * Op::N + n, value);
  }
};
