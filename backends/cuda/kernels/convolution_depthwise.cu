// Depthwise convolution, in which each channel has a filter of its own. x is [ROWS, Z, Y, X,
// CHANNELS] and weight is [TAPS, CHANNELS]. A thread takes a pack of channels along a run of RUN
// neighbouring positions of the last axis. Their windows overlap, and every load is unconditional,
// so that the compiler issues only one for each value.
#pragma once
#include "activation.cu"
#include "window.cu"

// Going forward, a tap leads from an output to an input.
struct ToInput {
  template <class Axis>
  static constexpr int FROM_SIZE = Axis::OUTPUT;
  template <class Axis>
  static constexpr int TO_SIZE = Axis::SIZE;
  template <class Axis>
  static unsigned to(int from, int tap) {
    return input_position<Axis>(from, tap);
  }
};

// Going back, it leads from an input to the output whose window has that tap there, if any has.
struct ToOutput {
  template <class Axis>
  static constexpr int FROM_SIZE = Axis::SIZE;
  template <class Axis>
  static constexpr int TO_SIZE = Axis::OUTPUT;
  template <class Axis>
  static unsigned to(int from, int tap) {
    const unsigned start = from + Axis::PADDING - tap * Axis::DILATION;
    return start % Axis::STRIDE ? ~0u : start / Axis::STRIDE;
  }
};

// One thread's run, on the side that `Way` starts from. Runs are numbered as [row, z, y, run].
template <class Op, class Way>
struct DepthwiseRun {
  using Z = typename Op::Z;
  using Y = typename Op::Y;
  using X = typename Op::X;
  using P = Pack<Op::VECTOR>;
  static constexpr int DEPTH = Way::template FROM_SIZE<Z>, HEIGHT = Way::template FROM_SIZE<Y>;
  static constexpr int WIDTH = Way::template FROM_SIZE<X>, IN_LINE = ceil_div(WIDTH, Op::RUN);
  static constexpr unsigned COUNT = Op::ROWS * DEPTH * HEIGHT * IN_LINE;

  Place first;
  unsigned channel;

  DepthwiseRun(unsigned number, unsigned channel)
      : first(place_of<DEPTH, HEIGHT, IN_LINE>(number)), channel(channel) {
    first.x *= Op::RUN;
  }

  bool has(int i) const { return WIDTH % Op::RUN == 0 || first.x + i < WIDTH; }

  unsigned offset(int i) const {
    const unsigned line = (first.row * DEPTH + first.z) * HEIGHT + first.y;
    return (line * WIDTH + first.x + i) * Op::CHANNELS + channel;
  }

  // The pack of `other` that a tap joins position i to, or zeros where there is none.
  template <class Value>
  P across(const Value* other, int i, int tap_number) const {
    constexpr unsigned D = Way::template TO_SIZE<Z>, H = Way::template TO_SIZE<Y>;
    constexpr unsigned W = Way::template TO_SIZE<X>;
    const Place tap = Window<Op>::tap(tap_number);
    const unsigned z = Way::template to<Z>(first.z, tap.z), y = Way::template to<Y>(first.y, tap.y);
    const unsigned x = Way::template to<X>(first.x + i, tap.x);
    const bool exists = (z < D) & (y < H) & (x < W);
    const unsigned position = exists ? ((first.row * D + z) * H + y) * W + x : 0;
    const P value = P::load(other + (position * Op::CHANNELS + channel));
    return P::of([&](int v) { return exists ? value[v] : 0.0f; });
  }
};

template <int V>
Pack<V> multiply_add(Pack<V> a, Pack<V> b, Pack<V> total) {
  return Pack<V>::of([&](int v) { return a[v] * b[v] + total[v]; });
}

// Sums weight * other over the taps for every run, and calls store(offset, channel, sum).
template <class Way, class Op, class Value, class Store>
void sum_taps(const Op& op, Grid grid, const Value* other, Store store) {
  using Run = DepthwiseRun<Op, Way>;
  using P = Pack<Op::VECTOR>;
  constexpr unsigned PACKS = Op::CHANNELS / Op::VECTOR;
  grid.each(Run::COUNT * PACKS, [&](unsigned item) {
    const Run run(item / PACKS, item % PACKS * Op::VECTOR);
    P sums[Op::RUN] = {};
#pragma unroll 1
    for (int first = 0; first < Op::TAPS; first += Op::TAPS_AT_ONCE)
#pragma unroll
      for (int k = 0; k < Op::TAPS_AT_ONCE; ++k) {
        const P weight = P::load(op.weight + ((first + k) * Op::CHANNELS + run.channel));
#pragma unroll
        for (int i = 0; i < Op::RUN; ++i)
          sums[i] = multiply_add(weight, run.across(other, i, first + k), sums[i]);
      }
#pragma unroll
    for (int i = 0; i < Op::RUN; ++i)
      if (run.has(i)) store(run.offset(i), run.channel, sums[i]);
  });
}

// Makes y, with a thread for each pack of each run of outputs.
template <class Op>
void depthwise_output(const Op& op, Grid grid) {
  using P = Pack<Op::VECTOR>;
  sum_taps<ToInput>(op, grid, op.x, [&](unsigned at, unsigned channel, P sum) {
    store_output(op, at, Op::has_bias ? sum + P::load(op.bias + channel) : sum);
  });
}

// Makes dx, with a thread for each pack of each run of inputs. It gathers dy from the outputs.
template <class Op>
void depthwise_input_gradient(const Op& op, Grid grid) {
  sum_taps<ToOutput>(op, grid, op.dy, [&](unsigned at, unsigned, Pack<Op::VECTOR> sum) {
    store_gradient(op, at, sum);
  });
}

// Adds one run of inputs to the sums of dy * x, for TAPS_AT_ONCE taps from `first`. If those are
// all the taps, the same loads also give the run's dx.
template <class Op>
void add_run(const Op& op, DepthwiseRun<Op, ToOutput> run, int first, Pack<Op::VECTOR>* sums) {
  using P = Pack<Op::VECTOR>;
  P x[Op::RUN], dx[Op::RUN] = {};
#pragma unroll
  for (int i = 0; i < Op::RUN; ++i) x[i] = run.has(i) ? P::load(op.x + run.offset(i)) : P{};
#pragma unroll
  for (int k = 0; k < Op::TAPS_AT_ONCE; ++k) {
    const P weight = Op::has_dx ? P::load(op.weight + (k * Op::CHANNELS + run.channel)) : P{};
#pragma unroll
    for (int i = 0; i < Op::RUN; ++i) {
      const P dy = run.across(op.dy, i, first + k);
      sums[k] = multiply_add(dy, x[i], sums[k]);
      dx[i] = multiply_add(dy, weight, dx[i]);
    }
  }
  if constexpr (Op::has_dx)
#pragma unroll
    for (int i = 0; i < Op::RUN; ++i)
      if (run.has(i)) activation_gradients<Op>(x[i], dx[i]).store(op.dx + run.offset(i));
}

// Sums dy * x for each tap, and dy alone for the bias. A block's threads form [DOWN runs, ACROSS
// packs]. It takes one strip of WIDE channels, TAPS_AT_ONCE taps, and every PARTS-th band of DOWN
// runs. Each thread sums in registers, and the block adds those in shared memory. partials is
// [TAPS + 1, CHANNELS, PARTS], with the bias last.
template <class Op>
void depthwise_gradients(const Op& op, Grid grid) {
  using Run = DepthwiseRun<Op, ToOutput>;
  using P = Pack<Op::VECTOR>;
  constexpr int V = Op::VECTOR, DOWN = THREADS / Op::ACROSS, WIDE = Op::ACROSS * V;
  constexpr int STRIPS = ceil_div(Op::CHANNELS, WIDE), AT_ONCE = Op::TAPS_AT_ONCE;
  constexpr int TURNS = Op::TAPS / AT_ONCE;
  constexpr unsigned OUTPUTS = Op::ROWS * Op::Z::OUTPUT * Op::Y::OUTPUT * Op::X::OUTPUT;
  float* shared = shared_memory();  // [AT_ONCE + 1, DOWN, WIDE]
  for (int item = grid.block; item < Op::PARTS * STRIPS * TURNS; item += grid.blocks) {
    const int first = item % TURNS * AT_ONCE, left = item / TURNS % STRIPS * WIDE;
    const int part = item / (TURNS * STRIPS), channel = left + threadIdx.x % Op::ACROSS * V;
    const unsigned start = part * DOWN + threadIdx.x / Op::ACROSS;
    const bool sums_bias = Op::SUMS_BIAS && first + AT_ONCE == Op::TAPS;
    P sums[AT_ONCE + 1] = {};
    if (channel < Op::CHANNELS) {
#pragma unroll 1
      for (unsigned number = start; number < Run::COUNT; number += Op::PARTS * DOWN)
        add_run(op, Run(number, channel), first, sums);
#pragma unroll 8
      for (unsigned row = start; sums_bias && row < OUTPUTS; row += Op::PARTS * DOWN)
        sums[AT_ONCE] = sums[AT_ONCE] + P::load(op.dy + (row * Op::CHANNELS + channel));
    }
#pragma unroll
    for (int k = 0; k <= AT_ONCE; ++k) sums[k].store(shared + (k * THREADS + threadIdx.x) * V);
    __syncthreads();
    const int terms = sums_bias ? AT_ONCE + 1 : AT_ONCE;
    for (int at = threadIdx.x; at < terms * WIDE; at += THREADS) {
      const int k = at / WIDE, column = at % WIDE;
      float total = 0.0f;
#pragma unroll 8
      for (int row = 0; row < DOWN; ++row) total += shared[(k * DOWN + row) * WIDE + column];
      if (left + column < Op::CHANNELS)
        op.partials[((first + k) * Op::CHANNELS + left + column) * Op::PARTS + part] = total;
    }
    __syncthreads();
  }
}

// Adds the partial sums into dweight and dbias, with a warp for each value.
template <class Op>
void depthwise_weight_totals(const Op& op, Grid grid) {
  constexpr int WEIGHTS = Op::TAPS * Op::CHANNELS;
  grid.each_by_warp(WEIGHTS + (Op::has_dbias ? Op::CHANNELS : 0), [&](unsigned at) {
    float total = 0.0f;
#pragma unroll 4
    for (int part = lane(); part < Op::PARTS; part += WARP)
      total += op.partials[at * Op::PARTS + part];
    total = warp_sum(total);
    if (lane() == 0) (at < WEIGHTS ? op.dweight[at] : op.dbias[at - WEIGHTS]) = total;
  });
}
