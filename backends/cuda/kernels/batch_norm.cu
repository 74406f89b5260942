// Batch normalization. x is [BATCH, STEPS, POSITIONS, CHANNELS], and a row is one position's
// channels. Each direction has three kernels: partial sums over the rows, their totals for each
// channel, and a pass over every value. statistics is [2, CHANNELS]: the means, then the inverse
// standard deviations.
#pragma once
#include "activation.cu"

// Whether a row lies within its sample's length.
template <class Op>
bool is_real(const Op& op, unsigned row) {
  const unsigned step = row / Op::POSITIONS;
  return int(step % Op::STEPS) < op.lengths[step / Op::STEPS];
}

// A channel's two sums over all PARTS, and the number of real rows. The whole warp must construct
// it. All loads are issued before the first shuffle, since their latency is most of the time.
template <class Op>
struct Totals {
  float count, first, second;

  Totals(const Op& op, unsigned channel) : first(0.0f), second(0.0f) {
    const float* parts = op.partials + channel * Op::PARTS + lane();
    int steps = 0;
#pragma unroll
    for (int part = 0; part < Op::PARTS; part += WARP) {
      const bool exists = part + lane() < Op::PARTS;
      first += exists ? parts[part] : 0.0f;
      second += exists ? parts[Op::CHANNELS * Op::PARTS + part] : 0.0f;
    }
#pragma unroll 8
    for (int sample = 0; sample < Op::BATCH; sample += WARP)
      steps += sample + lane() < Op::BATCH ? min(op.lengths[sample + lane()], Op::STEPS) : 0;
    count = float(warp_sum(steps)) * Op::POSITIONS;
    first = warp_sum(first);
    second = warp_sum(second);
  }
};

// The numbers that normalize a pack of channels.
template <class Op>
struct Normalizer {
  using P = Pack<Op::VECTOR>;
  P mean, scale, bias;

  Normalizer(const Op& op, unsigned channel)
      : mean(P::load(op.statistics + channel)),
        bias(Op::has_bias ? P::load(op.bias + channel) : P{}) {
    const P inverse = P::load(op.statistics + Op::CHANNELS + channel);
    const P weight = P::load(op.weight + channel);
    scale = P::of([&](int i) { return inverse[i] * weight[i]; });
  }

  // (x - mean) / deviation * weight + bias.
  P operator()(const P& x) const {
    return P::of([&](int i) { return (x[i] - mean[i]) * scale[i] + bias[i]; });
  }
};

// Passes a dy that came through a fused pooling on through the activation before that, whose output
// was not stored and so is made again from x.
template <class Op, class P>
P before_own_activation(const Normalizer<Op>& normalizer, const P& x, const P& dy) {
  using Kind = typename Op::Pool::Activation;
  const P y = normalizer(x);
  return P::of([&](int i) { return activation_gradient<Kind>(activated<Kind>(y[i]), dy[i]); });
}

// What a pass over the values loads for one pack.
template <int V>
struct Loaded {
  Pack<V> x, dy;
  bool is_real;
};

// A grid-stride loop over the packs. A thread calls load(at) for GROUP of them, so that their loads
// wait together, and then finish(at, loaded, numbers) for each. If the stride is a whole number of
// rows, its channels stay the same, and their Numbers are made only once.
template <class Numbers, class Op, class Load, class Finish>
void each_pack(const Op& op, Grid grid, Load load, Finish finish) {
  constexpr unsigned V = Op::VECTOR, SIZE = Op::SIZE;
  const unsigned own = (grid.block * THREADS + threadIdx.x) * V, stride = grid.blocks * THREADS * V;
  Numbers numbers(op, own % Op::CHANNELS);
  for (unsigned first = own; first < SIZE; first += Op::GROUP * stride) {
    decltype(load(first)) loaded[Op::GROUP];
#pragma unroll
    for (int i = 0; i < Op::GROUP; ++i)
      loaded[i] = load(first + i * stride < SIZE ? first + i * stride : first);
#pragma unroll
    for (int i = 0; i < Op::GROUP; ++i) {
      const unsigned at = first + i * stride;
      if (at >= SIZE) break;
      if (stride % Op::CHANNELS && at != own) numbers = Numbers(op, at % Op::CHANNELS);
      finish(at, loaded[i], numbers);
    }
  }
}

// With c = x - origin, sums c and c * c over the real rows; with dy, sums dy and dy * c. A block's
// threads form [DOWN rows, ACROSS packs of channels]. It takes one strip of WIDE channels, and
// every PARTS-th band of DOWN rows. Each thread sums its rows in registers, and the block adds
// those in shared memory. partials is [2, CHANNELS, PARTS]. The rows are read from the last to the
// first: L2 still holds the last, and will then hold the first for the next pass.
template <class Op>
void sum_rows(const Op& op, Grid grid) {
  constexpr int V = Op::VECTOR, DOWN = THREADS / Op::ACROSS, WIDE = Op::ACROSS * V;
  constexpr int STRIPS = ceil_div(Op::CHANNELS, WIDE);
  constexpr unsigned ROWS = Op::BATCH * Op::STEPS * Op::POSITIONS;
  constexpr int UNROLLED = Op::has_dy || ROWS < 16 * Op::PARTS * DOWN ? 4 : 8;
  float* shared = shared_memory();  // [2, DOWN, WIDE]
  for (int item = grid.block; item < Op::PARTS * STRIPS; item += grid.blocks) {
    const int part = item / STRIPS, left = item % STRIPS * WIDE;
    const int channel = left + threadIdx.x % Op::ACROSS * V;
    Pack<V> first = {}, second = {};
    if (channel < Op::CHANNELS) {
      const auto origin = Pack<V>::load(op.origin + channel);
#pragma unroll UNROLLED
      for (unsigned from_end = part * DOWN + threadIdx.x / Op::ACROSS; from_end < ROWS;
           from_end += Op::PARTS * DOWN) {
        const unsigned row = ROWS - 1 - from_end, at = row * Op::CHANNELS + channel;
        const auto x = Pack<V>::load(op.x + at);
        auto dy = Op::has_dy ? Pack<V>::load(op.dy + at) : x;
        if constexpr (Op::has_bias) dy = before_own_activation(Normalizer<Op>(op, channel), x, dy);
        const bool counts = is_real(op, row);
#pragma unroll
        for (int i = 0; i < V; ++i) {
          const float centered = x[i] - origin[i], term = Op::has_dy ? dy[i] : centered;
          first[i] += counts ? term : 0.0f;
          second[i] += counts ? term * centered : 0.0f;
        }
      }
    }
    first.store(shared + threadIdx.x * V);
    second.store(shared + (THREADS + threadIdx.x) * V);
    __syncthreads();
    const int term = threadIdx.x / WIDE, column = threadIdx.x % WIDE;
    if (term < 2 && left + column < Op::CHANNELS) {
      float total = 0.0f;
#pragma unroll 8
      for (int row = 0; row < DOWN; ++row) total += shared[(term * DOWN + row) * WIDE + column];
      op.partials[(term * Op::CHANNELS + left + column) * Op::PARTS + part] = total;
    }
    __syncthreads();
  }
}

// Writes the statistics, with a warp for each channel. In training they come from the partial sums,
// whose origin is x's first row, and the running statistics move towards them. Without partials
// they are the running statistics.
template <class Op>
void finalize_statistics(const Op& op, Grid grid) {
  grid.each_by_warp(Op::CHANNELS, [&](unsigned channel) {
    float mean = op.running_mean[channel], variance = op.running_variance[channel];
    if constexpr (Op::has_partials) {
      const float old_mean = mean, old_variance = variance, origin = op.x[channel];
      const Totals<Op> totals(op, channel);
      const float count = totals.count, offset = totals.first / count;
      const float biased = totals.second / count - offset * offset;
      mean = origin + offset;
      variance = biased < 0.0f ? 0.0f : biased;
      const float unbiased = variance * (count / fmaxf(count - 1.0f, 1.0f));
      if (lane() == 0) {
        op.running_mean[channel] = old_mean + (mean - old_mean) * Op::MOMENTUM;
        op.running_variance[channel] = old_variance + (unbiased - old_variance) * Op::MOMENTUM;
      }
    }
    if (lane() != 0) return;
    op.statistics[channel] = mean;
    op.statistics[Op::CHANNELS + channel] = 1.0f / sqrtf(variance + Op::EPSILON);
  });
}

// Makes y, with a thread for each pack of one row's channels.
template <class Op>
void normalize(const Op& op, Grid grid) {
  using P = Pack<Op::VECTOR>;
  each_pack<Normalizer<Op>>(
      op, grid,
      [&](unsigned at) {
        return Loaded<Op::VECTOR>{P::load(op.x + at), {}, is_real(op, at / Op::CHANNELS)};
      },
      [&](unsigned at, const auto& loaded, const auto& normalizer) {
        store_output(op, at, loaded.is_real ? normalizer(loaded.x) : P{});
      });
}

// Adds the partial sums into dbias and dweight, with a warp for each channel.
template <class Op>
void finalize_gradients(const Op& op, Grid grid) {
  grid.each_by_warp(Op::CHANNELS, [&](unsigned channel) {
    const float inverse = op.statistics[Op::CHANNELS + channel];
    const Totals<Op> totals(op, channel);
    if (lane() != 0) return;
    op.dbias[channel] = totals.first;
    op.dweight[channel] = totals.second * inverse;
    if (channel == 0) op.inverse_count[0] = 1.0f / totals.count;
  });
}

// dx = (dy - (dbias + normalized x * dweight) / rows) * weight / deviation. A frozen layer has
// constant statistics, so nothing is subtracted from dy.
template <class Op>
struct InputGradient : Normalizer<Op> {
  using P = Pack<Op::VECTOR>;
  P offset = {}, slope = {};  // of what is subtracted, as a line in x - mean

  InputGradient(const Op& op, unsigned channel) : Normalizer<Op>(op, channel) {
    if constexpr (Op::has_dweight) {
      const P inverse = P::load(op.statistics + Op::CHANNELS + channel);
      const P dweight = P::load(op.dweight + channel), dbias = P::load(op.dbias + channel);
      offset = P::of([&](int i) { return dbias[i] * op.inverse_count[0]; });
      slope = P::of([&](int i) { return inverse[i] * dweight[i] * op.inverse_count[0]; });
    }
  }

  void store(const Op& op, unsigned at, const Loaded<Op::VECTOR>& given) const {
    const P dx = P::of([&](int i) {
      const float common =
          Op::has_dweight ? offset[i] + (given.x[i] - this->mean[i]) * slope[i] : 0;
      return given.is_real ? (given.dy[i] - common) * this->scale[i] : 0.0f;
    });
    activation_gradients<Op>(given.x, dx).store(op.dx + at);
  }
};

// Makes dx, with a thread for each pack of one row's channels.
template <class Op>
void normalize_backward(const Op& op, Grid grid) {
  using P = Pack<Op::VECTOR>;
  each_pack<InputGradient<Op>>(
      op, grid,
      [&](unsigned at) {
        return Loaded<Op::VECTOR>{P::load(op.x + at), P::load(op.dy + at),
                                  is_real(op, at / Op::CHANNELS)};
      },
      [&](unsigned at, const auto& loaded, const auto& gradient) {
        gradient.store(op, at, loaded);
      });
}
