// Convolution as a linear layer whose input matrix is never stored: each of its values is
// fetched from its window. weight is [taps * CHANNELS, OUTPUTS].
#pragma once
#include "linear.cu"

template <class Axis>
bool is_inside(int position) {
  return Axis::PADDING + Axis::PADDING_AFTER == 0 || unsigned(position) < Axis::SIZE;
}

// Value `depth` (a tap, then a channel) of the window at an output position.
template <class Op>
Source window_value(const Op& op, Place at, unsigned depth) {
  using W = Window<Op>;
  const Place tap = W::tap(depth / Op::CHANNELS);
  const int z = read_by<typename W::Z>(at.z, tap.z), y = read_by<typename W::Y>(at.y, tap.y);
  const int x = read_by<typename W::X>(at.x, tap.x);
  return {
      op.x + (W::input_number(at.row, z, y, x) * Op::CHANNELS + depth % Op::CHANNELS),
      is_inside<typename W::Z>(z) && is_inside<typename W::Y>(y) && is_inside<typename W::X>(x)};
}

// The window whose `tap` reads `input`, or -1.
template <class Axis>
int reader_of(int input, int tap) {
  const unsigned start = input + Axis::PADDING - tap * Axis::DILATION;
  const bool exists =
      start <= unsigned(Axis::OUTPUT - 1) * Axis::STRIDE && start % Axis::STRIDE == 0;
  return exists ? start / Axis::STRIDE : -1;
}

// Where the row lies, in a matrix with one for each window, whose `tap` reads `input`.
template <class Op>
Source reader_row(const float* matrix, unsigned width, Place input, unsigned tap_number,
                  unsigned column) {
  using W = Window<Op>;
  const Place tap = W::tap(tap_number);
  const int z = reader_of<typename W::Z>(input.z, tap.z),
            y = reader_of<typename W::Y>(input.y, tap.y);
  const int x = reader_of<typename W::X>(input.x, tap.x);
  return {matrix + (W::output_number(input.row, z, y, x) * width + column), (z | y | x) >= 0};
}

template <class Op>
struct ConvolutionOutput : LinearOutput<Op> {
  static const float* image(const Op& op) { return op.x; }
  static Place corner(unsigned m) { return Window<Op>::output(m); }
  static Source a(const Op& op, unsigned m, unsigned k) { return window_value(op, corner(m), k); }
};

// Each FOLD rows are the outputs under one window of max pooling, and only their peak is stored.
template <class Op>
struct PooledOutput : ConvolutionOutput<Op> {
  using Pool = typename Op::Pool;
  using P = Pack<Op::C_VECTOR>;

  static Place corner(unsigned m) { return tiled_place<Pool>(m / Op::FOLD, m % Op::FOLD); }
  static Source a(const Op& op, unsigned m, unsigned k) { return window_value(op, corner(m), k); }

  Peak<Op::C_VECTOR> peak;

  void store(const Op& op, unsigned m, unsigned n, P value) {
    const unsigned tap = m % Op::FOLD, at = m / Op::FOLD * Op::N + n;
    if (tap == 0) peak = {};
    if (Op::has_bias) value = value + this->bias;
    peak.meet(tap, P::of([&](int i) { return activated<typename Op::Activation>(value[i]); }));
    if (tap < Op::FOLD - 1) return;
    if constexpr (Op::has_choices) peak.choice.store(reinterpret_cast<float*>(op.choices + at));
    P::of([&](int i) {
      return activated<typename Pool::Activation>(peak.value[i]);
    }).store(op.y + at);
  }
};

// Rows are input positions; the depth is a tap, then an output channel.
template <class Op>
struct ConvolutionInputGradient : LinearInputGradient<Op> {
  static const float* image(const Op& op) { return op.dy; }
  static Place corner(unsigned m) { return Window<Op>::input(m); }
  static Source a(const Op& op, unsigned m, unsigned k) {
    return reader_row<Op>(op.dy, Op::OUTPUTS, corner(m), k / Op::OUTPUTS, k % Op::OUTPUTS);
  }
  static Source b(const Op& op, unsigned n, unsigned k) {
    return {op.weight + ((k / Op::OUTPUTS * Op::CHANNELS + n) * Op::OUTPUTS + k % Op::OUTPUTS)};
  }
};

// The same from `windows`, the gradient of each window's values: an input adds up its shares.
template <class Op>
void add_windows(const Op& op, Grid grid) {
  constexpr unsigned V = Op::C_VECTOR;
  grid.each(Op::M * (Op::N / V), [&](unsigned pack) {
    const unsigned m = pack / (Op::N / V), n = pack % (Op::N / V) * V;
    const Place input = Window<Op>::input(m);
    LinearInputGradient<Op> problem;
    problem.prepare(op, m, n);
    Pack<V> total = {};
#pragma unroll 32
    for (int tap = 0; tap < Op::TAPS; ++tap) {
      const Source share =
          reader_row<Op>(op.windows, Op::TAPS * Op::N, input, tap, tap * Op::N + n);
      total = total + (share.is_real ? Pack<V>::load(share.address) : Pack<V>{});
    }
    problem.store(op, m, n, total);
  });
}

template <class Op>
struct ConvolutionWeightGradient : LinearWeightGradient<Op> {
  static Source a(const Op& op, unsigned m, unsigned k) {
    return window_value(op, Window<Op>::output(k), m);
  }
};
