// Copies a batch from the data set, and its outputs to the results.
#pragma once
#include "common.cu"

// Builds the batch that row clock[NEXT] of `order` [feed rows, BATCH] names. Source samples start
// STRIDE apart and are [STEPS, CHANNELS, POSITIONS]; x is [BATCH, STEPS, POSITIONS, CHANNELS]. A
// thread takes one pack of x. x is zero past a length, and a negative sample number has length 0.
template <class Op>
void gather(const Op& op, Grid grid) {
  constexpr unsigned V = Op::VECTOR, STEP_SIZE = Op::POSITIONS * Op::CHANNELS;
  constexpr unsigned STEP_PACKS = STEP_SIZE / V, SAMPLE_PACKS = Op::STEPS * STEP_PACKS;
  const int feed_row = op.clock[Clock::NEXT];
  const auto length_of = [&](long long sample) -> int {
    if (sample < 0) return 0;
    if constexpr (Op::has_source_lengths) return op.source_lengths[sample];
    return Op::STEPS;
  };
  grid.each(Op::BATCH * SAMPLE_PACKS, [&](unsigned i) {
    const unsigned in_batch = i / SAMPLE_PACKS, step = i / STEP_PACKS % Op::STEPS;
    const long long sample = op.order[feed_row * Op::BATCH + in_batch];
    const int length = length_of(sample);
    Pack<V> values = {};
    if (int(step) < length) {
      const auto* source = op.source + (sample * Op::STRIDE + step * STEP_SIZE);
      values = values.of([&](int v) {
        const unsigned at = i % STEP_PACKS * V + v, channel = at % Op::CHANNELS;
        const float value =
            source[channel * Op::POSITIONS + at / Op::CHANNELS] - op.center[channel];
        return value * op.scale[channel];
      });
    }
    values.store(op.x + i * V);
    if (i % SAMPLE_PACKS == 0) op.lengths[in_batch] = length;
  });
}

// Copies SIZE values of `table` for each sample of that same batch, with a thread for each value of
// rows [BATCH, SIZE].
template <class Op>
void gather_rows(const Op& op, Grid grid) {
  const int feed_row = op.clock[Clock::NEXT];
  grid.each(Op::BATCH * Op::SIZE, [&](unsigned i) {
    const long long sample = max(op.order[feed_row * Op::BATCH + i / Op::SIZE], 0);
    op.rows[i] = op.table[sample * Op::STRIDE + i % Op::SIZE];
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
