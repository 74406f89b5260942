// Changes training samples at random, by numbers that the host drew. `draws` is [feed rows, BATCH,
// DRAWS].
#pragma once
#include "common.cu"

// Resamples each image of x [BATCH, STEPS, HEIGHT, WIDTH, CHANNELS], with a thread for each output
// pixel. That is the weighted sum of the four input pixels around the place that it is read from.
template <class Op>
void warp_images(const Op& op, Grid grid) {
  constexpr unsigned POSITIONS = Op::HEIGHT * Op::WIDTH;
  const int feed_row = op.clock[Clock::NEXT];
  grid.each(Op::BATCH * Op::STEPS * POSITIONS, [&](unsigned pixel) {
    const unsigned step = pixel / POSITIONS, slot = step / Op::STEPS;
    const bool is_real = int(step % Op::STEPS) < op.lengths[slot];
    const float* matrix = op.draws + (feed_row * Op::BATCH + slot) * Op::DRAWS;
    const float* image = op.x + step * POSITIONS * Op::CHANNELS;
    const float row = pixel % POSITIONS / Op::WIDTH, column = pixel % Op::WIDTH;
    const float y = matrix[0] * row + matrix[1] * column + matrix[2];
    const float x = matrix[3] * row + matrix[4] * column + matrix[5];
    for (int channel = 0; channel < Op::CHANNELS; ++channel) {
      const float outside = -op.center[channel] * op.scale[channel];
      float total = 0.0f;
#pragma unroll
      for (int corner = 0; corner < 4; ++corner) {
        const int i = int(floorf(y)) + corner / 2, j = int(floorf(x)) + corner % 2;
        const bool is_inside = unsigned(i) < Op::HEIGHT && unsigned(j) < Op::WIDTH;
        const float value =
            is_inside ? image[(i * Op::WIDTH + j) * Op::CHANNELS + channel] : outside;
        total += value * (1.0f - fabsf(y - i)) * (1.0f - fabsf(x - j));
      }
      op.y[pixel * Op::CHANNELS + channel] = is_real ? total : 0.0f;
    }
  });
}
