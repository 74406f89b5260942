// Dropout. The backward pass draws the same numbers again, so no mask is stored.
#pragma once
#include "common.cu"

inline unsigned mix(unsigned word) {
  word = (word ^ word >> Hash::SHIFT_0) * unsigned(Hash::MULTIPLIER_0);
  word = (word ^ word >> Hash::SHIFT_1) * unsigned(Hash::MULTIPLIER_1);
  return word ^ word >> Hash::LAST_SHIFT;
}

// x is [rows, POSITIONS, CHANNELS], and a thread takes a pack of channels. Each (row, channel) has
// one draw: a hash of its number, the layer's seed and the batch's number. Kept values are
// multiplied by SCALE.
template <class Op>
void dropout(const Op& op, Grid grid) {
  constexpr int V = Op::VECTOR;
  const unsigned key = mix(op.seed[0] + mix(op.clock[Clock::FIRST] + op.clock[Clock::CURRENT]));
  grid.each(Op::SIZE / V, [&](unsigned pack) {
    const unsigned at = pack * V;
    const unsigned draw = at / (Op::POSITIONS * Op::CHANNELS) * Op::CHANNELS + at % Op::CHANNELS;
    const auto x = Pack<V>::load(op.x + at);
    Pack<V>::of([&](int i) {
      return x[i] * (mix(mix(draw + i) + key) >= unsigned(Op::THRESHOLD) ? Op::SCALE : 0.0f);
    }).store(op.y + at);
  });
}
