// The lengths of sequences after a window slides along them.
#pragma once
#include "common.cu"

// Gives each sequence's length after a window slides along it, with a thread for each sample. x and
// y are [SIZE] lengths.
template <class Op>
void slide_lengths(const Op& op, Grid grid) {
  using X = typename Op::X;
  constexpr int REACH = X::DILATION * (X::FILTER - 1) + 1;
  constexpr int SLACK = X::PADDING + X::PADDING_AFTER - REACH + (X::ROUNDS_UP ? X::STRIDE - 1 : 0);
  grid.each(Op::SIZE, [&](unsigned sample) {
    const int length = op.x[sample];
    int count = (length + SLACK) / X::STRIDE + 1;
    if (X::ROUNDS_UP && (count - 1) * X::STRIDE >= length + X::PADDING) --count;
    if (Op::IS_TRANSPOSED) count = X::SIZE + (length - X::OUTPUT) * X::STRIDE;
    op.y[sample] = length ? count : 0;
  });
}
