// Softmax and its logarithm, a warp to a row.
#pragma once
#include "common.cu"

// Turns a row's values into the logarithms of its softmax.
struct LogChances {
  float peak, log_sum;

  LogChances(const float* row, int count) : peak(row[0]) {
    for (int i = lane(); i < count; i += WARP) peak = fmaxf(peak, row[i]);
#pragma unroll
    for (int step = WARP / 2; step > 0; step /= 2)
      peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, step));
    float total = 0.0f;
    for (int i = lane(); i < count; i += WARP) total += expf(row[i] - peak);
    log_sum = logf(warp_sum(total));
  }

  float operator()(float value) const { return value - peak - log_sum; }
};

template <class Op>
void softmax(const Op& op, Grid grid) {
  grid.each_by_warp(Op::ROWS, [&](unsigned row) {
    const unsigned first = row * Op::CHANNELS;
    const LogChances log_chance(op.x + first, Op::CHANNELS);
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
