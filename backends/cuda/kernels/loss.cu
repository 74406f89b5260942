// Each sample's loss, and the gradient that starts the backward pass. x and dx are [BATCH, STEPS,
// OUTPUTS]. The two kinds of loss write dx and return this thread's partial sum. They do not branch
// on the sample's length, so that their loads are in flight together.
#pragma once
#include "softmax.cu"

// A warp takes one step, and a lane every 32nd class. SETTING is the label smoothing. A negative
// label is ignored.
template <class Op>
float cross_entropy_row(const Op& op, unsigned row, bool is_real, float scale) {
  const unsigned first = row * Op::OUTPUTS;
  const int given = op.targets[row], label = is_real ? given : -1;
  const LogSoftmax<Op::OUTPUTS> log_softmax(op.x + first);
  float total = 0.0f;
  for (int i = lane(); i < Op::OUTPUTS; i += WARP) {
    const float value = log_softmax(op.x[first + i]);
    const float smoothed = Op::SETTING / Op::OUTPUTS + (i == label ? 1.0f - Op::SETTING : 0.0f);
    if (smoothed > 0.0f && label >= 0) total -= smoothed * value;
    op.dx[first + i] = label < 0 ? 0.0f : (__expf(value) - smoothed) * scale;
  }
  return total;
}

// A thread takes every THREADS-th output of the sample. A target has EACH outputs, one for each
// quantile, and is ignored if it is NaN. SETTING is Huber's delta.
template <class Op>
float regression_loss(const Op& op, unsigned sample, int length, float scale) {
  float total = 0.0f;
  for (int i = threadIdx.x; i < Op::STEPS * Op::OUTPUTS; i += THREADS) {
    const unsigned at = sample * Op::STEPS * Op::OUTPUTS + i;
    const float target = op.targets[at / Op::EACH], distance = op.x[at] - target;
    const float error = i < length * Op::OUTPUTS && target == target ? distance : 0.0f;
    const float size = fabsf(error), delta = Op::SETTING;
    float value = size, slope = sign_of(error);
    if (Op::IS_MSE) {
      value = error * error;
      slope = 2.0f * error;
    } else if (Op::IS_HUBER && size <= delta) {
      value = 0.5f * error * error;
      slope = error;
    } else if (Op::IS_HUBER) {
      value = delta * (size - 0.5f * delta);
      slope *= delta;
    }
    if constexpr (Op::has_quantiles) {
      const float quantile = op.quantiles[at % Op::EACH];
      slope *= (error > 0.0f ? 1.0f - quantile : quantile) / Op::EACH;
      value = error * slope;
    }
    total += value;
    op.dx[at] = slope * scale;
  }
  return total;
}

// A block takes a sample, and adds its threads' partial sums into losses [feed rows, BATCH]. The
// first thread advances the clock.
template <class Op>
void loss(const Op& op, Grid grid) {
  const int feed_row = op.clock[Clock::CURRENT];
  const float scale = op.controls[Control::LOSS_SCALE];
  for (int sample = grid.block; sample < Op::BATCH; sample += grid.blocks) {
    const int length = op.lengths[sample];
    float total = 0.0f;
    if constexpr (Op::IS_CROSS_ENTROPY) {  // a warp for each step
#pragma unroll 2
      for (int step = threadIdx.x / WARP; step < Op::STEPS; step += WARPS)
        total += cross_entropy_row(op, sample * Op::STEPS + step, step < length, scale);
    } else {
      total = regression_loss(op, sample, length, scale);
    }
    constexpr int BUSY =
        Op::IS_CROSS_ENTROPY ? constant_min(Op::OUTPUTS, WARP) : Op::STEPS * Op::OUTPUTS;
    total = warp_sum<lanes_for(BUSY)>(total);
    if (Op::IS_CROSS_ENTROPY ? Op::STEPS > 1 : BUSY > WARP) total = sum_of_warps(total);
    if (threadIdx.x == 0) op.losses[feed_row * Op::BATCH + sample] = total;
  }
  if (grid.is_first_thread()) op.clock[Clock::NEXT] = feed_row + 1;
}
