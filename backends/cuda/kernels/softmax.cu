// Softmax and its logarithm, over each row of x [ROWS, CHANNELS].
#pragma once
#include "common.cu"

// The lanes that `count` values keep busy, as a power of two.
constexpr int lanes_for(int count) {
  return count > WARP / 2 ? WARP : count > 1 ? 2 * lanes_for(ceil_div(count, 2)) : 1;
}

// Turns a row's values into the logarithms of its softmax, in the lanes that have one.
template <int COUNT>
struct LogSoftmax {
  float maximum, log_sum;

  LogSoftmax(const float* row) : maximum(row[min(lane(), COUNT - 1)]) {
    for (int i = lane() + WARP; i < COUNT; i += WARP) maximum = fmaxf(maximum, row[i]);
#pragma unroll
    for (int step = lanes_for(COUNT) / 2; step > 0; step /= 2)
      maximum = fmaxf(maximum, __shfl_xor_sync(~0u, maximum, step));
    float total = 0.0f;
    for (int i = lane(); i < COUNT; i += WARP) total += __expf(row[i] - maximum);
    log_sum = logf(warp_sum<lanes_for(COUNT)>(total));
  }

  float operator()(float value) const { return value - maximum - log_sum; }
};

// A warp takes a row, and a lane every 32nd channel. The row's maximum is subtracted first, so that
// no exponential overflows.
template <class Op>
void softmax(const Op& op, Grid grid) {
  grid.each_by_warp(Op::ROWS, [&](unsigned row) {
    const unsigned first = row * Op::CHANNELS;
    const LogSoftmax<Op::CHANNELS> log_softmax(op.x + first);
    for (unsigned at = first + lane(); at < first + Op::CHANNELS; at += WARP)
      op.y[at] = Op::IS_LOG ? log_softmax(op.x[at]) : expf(log_softmax(op.x[at]));
  });
}

// dx = y * (dy - sum(dy * y)), or for the logarithm dy - exp(y) * sum(dy). A warp takes a row, and
// a lane every 32nd channel.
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
