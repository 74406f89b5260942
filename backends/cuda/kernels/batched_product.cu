// Many matrix products of one shape: c [M, N] = a [M, K] @ b [K, N], each with strides of its own.
#pragma once
#include "product.cu"

template <class Op>
struct StridedMatrices {
  static constexpr bool A_ALONG_DEPTH = Op::A_ALONG_DEPTH, B_ALONG_DEPTH = Op::B_ALONG_DEPTH;

  static Source a(const Op& op, unsigned m, unsigned k) {
    return {op.a + (m * Op::A_ROW_STRIDE + k * Op::A_COLUMN_STRIDE)};
  }
  static Source b(const Op& op, unsigned n, unsigned k) {
    return {op.b + (k * Op::B_ROW_STRIDE + n * Op::B_COLUMN_STRIDE)};
  }

  void prepare(const Op& op, unsigned m, unsigned n) {}
  void store(const Op& op, unsigned m, unsigned n, Pack<Op::C_VECTOR> value) {
    value.store(op.c + (m * Op::C_ROW_STRIDE + n));
  }
};

// A block takes one of the TILES of one of the MATRICES, and runs the tiled product on it.
template <class Op>
void batched_product(const Op& op, Grid grid) {
  for (unsigned item = grid.block; item < Op::MATRICES * Op::TILES; item += grid.blocks) {
    Op matrices = op;
    Op::move_to(matrices, item / Op::TILES);
    multiply<StridedMatrices>(matrices, Grid{int(item % Op::TILES), Op::TILES});
  }
}
