// Each sample's loss, and the gradient that starts the backward pass. A block takes a sample. The
// two kinds of loss write dx, and return this thread's share. They do not branch on the sample's
// length, so that all their loads wait together.
#pragma once
#include "softmax.cu"

template <class Op>
float cross_entropy_row(const Op& op, unsigned row, bool is_real, float scale) {
  const unsigned first = row * Op::OUTPUTS;
  const int given = op.targets[row], label = is_real ? given : -1;
  const LogChances<Op::OUTPUTS> log_chance(op.x + first);
  float total = 0.0f;
  for (int i = lane(); i < Op::OUTPUTS; i += WARP) {
    const float value = log_chance(op.x[first + i]);
    const float wanted = Op::SETTING / Op::OUTPUTS + (i == label ? 1.0f - Op::SETTING : 0.0f);
    if (wanted > 0.0f && label >= 0) total -= wanted * value;
    op.dx[first + i] = label < 0 ? 0.0f : (__expf(value) - wanted) * scale;
  }
  return total;
}

template <class Op>
float distances(const Op& op, unsigned sample, int length, float scale) {
  float total = 0.0f;
  for (int i = threadIdx.x; i < Op::STEPS * Op::OUTPUTS; i += THREADS) {
    const unsigned at = sample * Op::STEPS * Op::OUTPUTS + i;
    const float target = op.targets[at / Op::EACH], distance = op.x[at] - target;
    const float miss = i < length * Op::OUTPUTS && target == target ? distance : 0.0f;
    const float size = fabsf(miss), delta = Op::SETTING;
    float value = size, slope = sign_of(miss);
    if (Op::IS_MSE) value = miss * miss, slope = 2.0f * miss;
    else if (Op::IS_HUBER && size <= delta) value = 0.5f * miss * miss, slope = miss;
    else if (Op::IS_HUBER) value = delta * (size - 0.5f * delta), slope *= delta;
    if constexpr (Op::has_quantiles) {
      const float share = op.quantiles[at % Op::EACH];
      slope *= (miss > 0.0f ? 1.0f - share : share) / Op::EACH;
      value = miss * slope;
    }
    total += value;
    op.dx[at] = slope * scale;
  }
  return total;
}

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
      total = distances(op, sample, length, scale);
    }
    constexpr int BUSY = Op::IS_CROSS_ENTROPY ? lesser(Op::OUTPUTS, WARP) : Op::STEPS * Op::OUTPUTS;
    total = warp_sum<lanes_for(BUSY)>(total);
    if (Op::IS_CROSS_ENTROPY ? Op::STEPS > 1 : BUSY > WARP) total = sum_of_warps(total);
    if (threadIdx.x == 0) op.losses[feed_row * Op::BATCH + sample] = total;
  }
  if (grid.is_first_thread()) op.clock[Clock::NEXT] = feed_row + 1;
}
