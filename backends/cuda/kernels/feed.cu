// Copies a batch from the data set, and its outputs to the results.
#pragma once
#include "common.cu"

// Samples one channel of an image bilinearly, where the 2 x 3 affine `warp` maps `position`. The
// image is zero outside its edges.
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

// Value `at` of a step of a sample, channels last and scaled. `slot` counts the feed's samples.
template <class Op>
float input_of(const Op& op, long long sample, unsigned slot, unsigned step, unsigned at) {
  constexpr unsigned STEP_SIZE = Op::POSITIONS * Op::CHANNELS;
  const unsigned position = at / Op::CHANNELS, channel = at % Op::CHANNELS;
  const unsigned plane = step * STEP_SIZE + channel * Op::POSITIONS;
  const auto* image = op.source + (sample * Op::STRIDE + plane);
  float value;
  if constexpr (Op::has_warps) {
    value = warped<Op>(image, op.warps + slot * 6, position) - op.center[channel];
  } else if constexpr (Op::has_relative) {
    const unsigned column = (plane + position) % Op::STRIDE;
    const auto last = op.source[(sample - 1) * Op::STRIDE + Op::STEPS * STEP_SIZE + column];
    value = image[position] - (op.relative[column] ? last : op.center[channel]);
  } else {
    value = image[position] - op.center[channel];
  }
  return value * op.scale[channel];
}

// Builds the batch that row clock[NEXT] of `order` [feed rows, BATCH] names. Source samples start
// STRIDE apart and are [STEPS, CHANNELS, POSITIONS]; x is [BATCH, STEPS, POSITIONS, CHANNELS]. A
// thread takes one pack of x or one value of targets [BATCH, TARGET_SIZE]. x is zero past a length,
// and a negative sample number has length zero.
template <class Op>
void gather(const Op& op, Grid grid) {
  constexpr unsigned V = Op::VECTOR, STEP_PACKS = Op::POSITIONS * Op::CHANNELS / V;
  constexpr unsigned SAMPLE_PACKS = Op::STEPS * STEP_PACKS;
  const int feed_row = op.clock[Clock::NEXT];
  const auto length_of = [&](long long sample) -> int {
    if (sample < 0) return 0;
    if constexpr (Op::has_source_lengths) return op.source_lengths[sample];
    return Op::STEPS;
  };

  // One index space for everything, so that no thread waits for memory twice in a row.
  constexpr unsigned INPUTS = Op::BATCH * SAMPLE_PACKS, TARGETS = Op::BATCH * Op::TARGET_SIZE;
  grid.each(INPUTS + TARGETS, [&](unsigned i) {
    if (i < INPUTS) {
      const unsigned slot = feed_row * Op::BATCH + i / SAMPLE_PACKS,
                     step = i / STEP_PACKS % Op::STEPS;
      const long long sample = op.order[slot];
      const int length = length_of(sample);
      Pack<V> values = {};
      if (int(step) < length)
        values = values.of(
            [&](int v) { return input_of(op, sample, slot, step, i % STEP_PACKS * V + v); });
      values.store(op.x + i * V);
      if (i % SAMPLE_PACKS == 0) op.lengths[i / SAMPLE_PACKS] = length;
    } else if constexpr (Op::has_targets) {
      const unsigned at = i - INPUTS;
      const long long sample = max(op.order[feed_row * Op::BATCH + at / Op::TARGET_SIZE], 0);
      auto target = op.source_targets[sample * Op::TARGET_STRIDE + at % Op::TARGET_SIZE];
      if constexpr (Op::has_source_anchors)
        target -= op.source_anchors[sample * Op::TARGET_STRIDE + at % Op::TARGET_STRIDE];
      op.targets[at] = target;
    }
  });
}

// Makes the next batch the current one, with a thread to copy each of its controls from `schedule`
// [feed rows, Control::COUNT]. It is separate from `gather`, which may run while the previous step
// still reads the controls.
template <class Op>
void open_batch(const Op& op, Grid grid) {
  const int feed_row = op.clock[Clock::NEXT];
  if constexpr (Op::has_controls)
    grid.each(Control::COUNT,
              [&](unsigned i) { op.controls[i] = op.schedule[feed_row * Control::COUNT + i]; });
  if (grid.is_first_thread()) op.clock[Clock::CURRENT] = feed_row;
}

// Copies x to the current row of results [feed rows, SIZE], with a thread for each pack, and
// advances the clock.
template <class Op>
void collect(const Op& op, Grid grid) {
  constexpr int V = Op::VECTOR;
  const int feed_row = op.clock[Clock::CURRENT];
  grid.each(Op::SIZE / V, [&](unsigned i) {
    Pack<V>::load(op.x + i * V).store(op.results + (feed_row * Op::SIZE + i * V));
  });
  if (grid.is_first_thread()) op.clock[Clock::NEXT] = feed_row + 1;
}
