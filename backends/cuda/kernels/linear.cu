// Fully connected layers, as three products. weight is [inputs, outputs].
#pragma once
#include "activation.cu"
#include "product.cu"
#include "update.cu"

#define OPERAND(name) template <class Op> static const float* name(const Op& op, unsigned i, unsigned k)
#define STORE template <class Op, int V> static void store(const Op& op, unsigned m, unsigned n, Pack<V> value)

struct LinearOutput {
  static constexpr bool A_ALONG_DEPTH = true, B_ALONG_DEPTH = false;
  OPERAND(a) { return op.x + (i * Op::K + k); }
  OPERAND(b) { return op.weight + (k * Op::N + i); }
  STORE {
    if constexpr (Op::has_bias) value = value + Pack<V>::load(op.bias + n);
    store_output(op, m * Op::N + n, value);
  }
};

struct LinearInputGradient {
  static constexpr bool A_ALONG_DEPTH = true, B_ALONG_DEPTH = true;
  OPERAND(a) { return op.dy + (i * Op::K + k); }
  OPERAND(b) { return op.weight + (i * Op::K + k); }
  STORE { store_gradient(op, m * Op::N + n, value); }
};

// Rows are the inputs, and one more for the bias.
struct LinearWeightGradient {
  static constexpr bool A_ALONG_DEPTH = false, B_ALONG_DEPTH = false;
  OPERAND(a) { return i < Op::INPUTS ? op.x + (k * Op::INPUTS + i) : BIAS_ROW.values; }
  OPERAND(b) { return op.dy + (k * Op::N + i); }
  STORE {
    if (m == Op::INPUTS) value.store(op.dbias + n);
    else if constexpr (Op::has_dweight) value.store(op.dweight + (m * Op::N + n));
    else apply_gradient(op, m * Op::N + n, value);
  }
};
