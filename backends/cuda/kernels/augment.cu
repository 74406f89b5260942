// Changes training samples at random, by numbers that the host drew. `draws` is [feed rows, BATCH,
// DRAWS].
#pragma once
#include "dropout.cu"

// This op's numbers for one sample of the next batch.
template <class Op>
const float* draws_of(const Op& op, unsigned sample) {
  return op.draws + (op.clock[Clock::NEXT] * Op::BATCH + sample) * Op::DRAWS + Op::FIRST;
}

// Resamples each image of x [BATCH, STEPS, HEIGHT, WIDTH, CHANNELS], with a thread for each output
// pixel. That is the weighted sum of the four input pixels around the place that it is read from.
template <class Op>
void warp_images(const Op& op, Grid grid) {
  constexpr unsigned POSITIONS = Op::POSITIONS;
  grid.each(Op::BATCH * Op::STEPS * POSITIONS, [&](unsigned pixel) {
    const unsigned step = pixel / POSITIONS, sample = step / Op::STEPS;
    const bool is_real = int(step % Op::STEPS) < op.lengths[sample];
    const float* matrix = draws_of(op, sample);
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

// Recolours x [BATCH, STEPS, POSITIONS, CHANNELS], with a thread for each pixel. It is unscaled,
// changed and scaled again.
template <class Op>
void recolor(const Op& op, Grid grid) {
  grid.each(Op::BATCH * Op::STEPS * Op::POSITIONS, [&](unsigned pixel) {
    const unsigned step = pixel / Op::POSITIONS, sample = step / Op::STEPS;
    const bool is_real = int(step % Op::STEPS) < op.lengths[sample];
    const float* factors = draws_of(op, sample);
    const auto unscaled = [&](int channel) -> float {
      return op.x[pixel * Op::CHANNELS + channel] / op.scale[channel] + op.center[channel];
    };
    float grey = 0.0f, middle = 0.0f;
    for (int channel = 0; channel < Op::CHANNELS; ++channel) {
      grey += unscaled(channel) / Op::CHANNELS;
      middle += op.center[channel] / Op::CHANNELS;
    }
    for (int channel = 0; channel < Op::CHANNELS; ++channel) {
      const float saturated = grey + factors[0] * (unscaled(channel) - grey);
      const float value = factors[2] * (middle + factors[1] * (saturated - middle));
      const float scaled = (value - op.center[channel]) * op.scale[channel];
      op.y[pixel * Op::CHANNELS + channel] = is_real ? scaled : 0.0f;
    }
  });
}

// Number `place` of the noise that `key` draws, which is close to normal.
inline float noise_at(unsigned place, float key) {
  constexpr float BYTES_MEAN = 510.0f, BYTES_DEVIATION = 147.80054f;  // of a sum of four
  const unsigned word = mix(mix(place) + unsigned(key));
  const int total = (word & 255) + (word >> 8 & 255) + (word >> 16 & 255) + (word >> 24);
  return (total - BYTES_MEAN) * (1.0f / BYTES_DEVIATION);
}

// Scales, shifts and adds noise to x [BATCH, STEPS, values], with a thread for each value of y.
template <class Op>
void jitter(const Op& op, Grid grid) {
  constexpr unsigned STEP_SIZE = Op::POSITIONS * Op::CHANNELS, SIZE = Op::STEPS * STEP_SIZE;
  grid.each(Op::BATCH * SIZE, [&](unsigned i) {
    const unsigned sample = i / SIZE;
    const int step = i % SIZE / STEP_SIZE, length = op.lengths[sample];
    float value = 0.0f;
    if (step < length) {
      const float* numbers = draws_of(op, sample);
      const int from = min(max(step - int(numbers[1]), 0), length - 1);
      value = numbers[0] * op.x[sample * SIZE + from * STEP_SIZE + i % STEP_SIZE] +
              numbers[2] * noise_at(i % SIZE, numbers[3]);
    }
    op.y[i] = value;
  });
}

// Adds a random blend of its step's channels to each value of x [BATCH, STEPS, CHANNELS], with a
// thread for each value of y.
template <class Op>
void blend(const Op& op, Grid grid) {
  grid.each(Op::BATCH * Op::STEPS * Op::CHANNELS, [&](unsigned i) {
    const unsigned row = i / Op::CHANNELS, channel = i % Op::CHANNELS, sample = row / Op::STEPS;
    float value = 0.0f;
    if (int(row % Op::STEPS) < op.lengths[sample]) {
      const float* numbers = draws_of(op, sample);
      value = op.x[i];
      for (unsigned from = 0; from < Op::CHANNELS; ++from) {
        const float weight = numbers[0] * noise_at(from * Op::CHANNELS + channel, numbers[1]);
        value += weight * op.x[row * Op::CHANNELS + from];
      }
    }
    op.y[i] = value;
  });
}
