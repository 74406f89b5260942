// Softmax and its logarithm, a warp to a row.
#pragma once
#include "common.cu"

// The lanes that `count` values keep busy, as a power of two.
constexpr int lanes_for(int count) {
  return count > WARP / 2 ? WARP : count > 1 ? 2 * lanes_for(ceil_div(count, 2)) : 1;
}

// Turns a row's values into the logarithms of its softmax, in the lanes that have one.
template <int COUNT>
struct LogChances {
  float peak, log_sum;

  LogChances(const float* row) : peak(row[min(lane(), COUNT - 1)]) {
    for (int i = lane() + WARP; i < COUNT; i += WARP) peak = fmaxf(peak, row[i]);
#pragma unroll
    for (int step = lanes_for(COUNT) / 2; step > 0; step /= 2)
      peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, step));
    float total = 0.0f;
    for (int i = lane(); i < COUNT; i += WARP) total += __expf(row[i] - peak);
    log_sum = logf(warp_sum<lanes_for(COUNT)>(total));
  }

  float operator()(float value) const { return value - peak - log_sum; }
};

template <class Op>
void softmax(const Op& op, Grid grid) {
  grid.each_by_warp(Op::ROWS, [&](unsigned row) {
    const unsigned first = row * Op::CHANNELS;
    const LogChances<Op::CHANNELS> log_chance(op.x + first);
    for (unsigned at = first + lane(); at < first + Op::CHANNELS; at += WARP)
      op.y[at] = Op::IS_LOG ? log_chance(op.x[at]) : expf(log_chance(op.x[at]));
  });
}

template <class Op>
void softmax_backward(const Op& op, Grid grid) {
  grid.each_by_warp(Op::ROWS, [&](unsigned row) {
    const unsigned first = row * Op::CHANNELS + lane(), stop = (row + 1) * Op::CHANNELS;
    float total = 0.0f;
    for (unsigned at = first; at < stop; at += WARP)
      total += Op::IS_LOG ? op.dy[at] : op.dy[at] * op.y[at];
    total = warp_sum(total);
    for (unsigned at = first; at < stop; at += WARP)
      op.dx[at] = Op::IS_LOG ? op.dy[at] - expf(op.y[at]) * total : op.y[at] * (op.dy[at] - total);
  });
}
