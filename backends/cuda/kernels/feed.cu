// A batch's way in from the data set, and its results' way out.
#pragma once
#include "common.cu"

template <class Op, class Value>
float warped(const Value* image, const float* warp, int position) {
  constexpr int HEIGHT = Op::POSITIONS / Op::WIDTH;
  const float row = position / Op::WIDTH, column = position % Op::WIDTH;
  const float y = warp[0] * row + warp[1] * column + warp[2];
  const float x = warp[3] * row + warp[4] * column + warp[5];
  float total = 0.0f;
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const int i = int(floorf(y)) + corner / 2, j = int(floorf(x)) + corner % 2;
    if (unsigned(i) < HEIGHT && unsigned(j) < Op::WIDTH)
      total += image[i * Op::WIDTH + j] * (1.0f - fabsf(y - i)) * (1.0f - fabsf(x - j));
  }
  return total;
}

template <class Op>
void gather(const Op& op, Grid grid) {
  constexpr unsigned STEP_SIZE = Op::POSITIONS * Op::CHANNELS, SAMPLE_SIZE = Op::STEPS * STEP_SIZE;
  const int feed_row = op.clock[Clock::NEXT];
  const auto length_of = [&](long long sample) -> int {
    if (sample < 0) return 0;
    if constexpr (Op::has_source_lengths) return op.source_lengths[sample];
    return Op::STEPS;
  };

  // One index space for everything, so that no thread waits for memory twice in a row.
  constexpr unsigned INPUTS = Op::BATCH * SAMPLE_SIZE, TARGETS = Op::BATCH * Op::TARGET_SIZE;
  grid.each(INPUTS + TARGETS + Control::COUNT, [&](unsigned i) {
    if (i < INPUTS) {
      const unsigned slot = i / SAMPLE_SIZE, step = i / STEP_SIZE % Op::STEPS;
      const unsigned position = i / Op::CHANNELS % Op::POSITIONS, channel = i % Op::CHANNELS;
      const long long sample = op.order[feed_row * Op::BATCH + slot];
      const int length = length_of(sample);
      float value = 0.0f;
      if (int(step) < length) {
        const auto* image =
            op.source + (sample * Op::STRIDE + step * STEP_SIZE + channel * Op::POSITIONS);
        if constexpr (Op::has_warps)
          value = warped<Op>(image, op.warps + (feed_row * Op::BATCH + slot) * 6, position) -
                  op.center[channel];
        else if constexpr (Op::has_relative) {
          const unsigned at = (step * STEP_SIZE + channel * Op::POSITIONS + position) % Op::STRIDE;
          const auto last = op.source[(sample - 1) * Op::STRIDE + SAMPLE_SIZE + at];
          value = image[position] - (op.relative[at] ? last : op.center[channel]);
        } else
          value = image[position] - op.center[channel];
        value *= op.scale[channel];
      }
      op.x[i] = value;
      if (i % SAMPLE_SIZE == 0) op.lengths[slot] = length;
    } else if constexpr (Op::has_targets) {
      const unsigned at = i - INPUTS;
      if (at < TARGETS) {
        const long long sample = max(op.order[feed_row * Op::BATCH + at / Op::TARGET_SIZE], 0);
        auto target = op.source_targets[sample * Op::TARGET_STRIDE + at % Op::TARGET_SIZE];
        if constexpr (Op::has_source_anchors)
          target -= op.source_anchors[sample * Op::TARGET_STRIDE + at % Op::TARGET_STRIDE];
        op.targets[at] = target;
      } else {
        op.controls[at - TARGETS] = op.schedule[feed_row * Control::COUNT + at - TARGETS];
      }
    }
  });
  if (grid.is_first_thread()) op.clock[Clock::CURRENT] = feed_row;
}

template <class Op>
void collect(const Op& op, Grid grid) {
  constexpr int V = Op::VECTOR;
  const int feed_row = op.clock[Clock::CURRENT];
  grid.each(Op::SIZE / V, [&](unsigned i) {
    Pack<V>::load(op.x + i * V).store(op.results + (feed_row * Op::SIZE + i * V));
  });
  if (grid.is_first_thread()) op.clock[Clock::NEXT] = feed_row + 1;
}
