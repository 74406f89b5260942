// Ops that move, add or mask values.
#pragma once
#include "common.cu"

// Transposes x [rows, A, B] to y [rows, B, A]. A thread takes one value of y, so the stores are
// coalesced.
template <class Op>
void transpose(const Op& op, Grid grid) {
  grid.each(Op::SIZE, [&](unsigned at) {
    const unsigned within = at % (Op::A * Op::B);
    op.y[at] = op.x[at - within + within % Op::A * Op::B + within / Op::A];
  });
}

// y = x + other, with a thread for each pack.
template <class Op>
void add(const Op& op, Grid grid) {
  constexpr int V = Op::VECTOR;
  grid.each(Op::SIZE / V, [&](unsigned i) {
    (Pack<V>::load(op.x + i * V) + Pack<V>::load(op.other + i * V)).store(op.y + i * V);
  });
}

// Copies x [batch, STEPS, FEATURES] to y, with zeros past each sample's length. A thread takes a
// pack of one step's features.
template <class Op>
void mask(const Op& op, Grid grid) {
  constexpr int V = Op::VECTOR;
  grid.each(Op::SIZE / V, [&](unsigned i) {
    const unsigned row = i * V / Op::FEATURES;
    const bool is_real = int(row % Op::STEPS) < op.lengths[row / Op::STEPS];
    (is_real ? Pack<V>::load(op.x + i * V) : Pack<V>{}).store(op.y + i * V);
  });
}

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
    op.y[sample] = length ? count : 0;
  });
}
