// Convolution as an implicit GEMM: a linear layer whose input matrix (im2col) is never stored,
// since each value is fetched from its window. x is [rows, Z, Y, X, CHANNELS], weight is
// [TAPS * CHANNELS, OUTPUTS] and y is [rows, output positions, OUTPUTS]. The structs are problems
// for `multiply` in product.cu.
#pragma once
#include "linear.cu"

template <class Axis>
bool is_inside(int position) {
  return !Axis::IS_PADDED || unsigned(position) < Axis::SIZE;
}

// Value `depth` (a tap, then a channel) of the window at an output position.
template <class Op>
Source window_value(const Op& op, Place at, unsigned depth) {
  using W = Window<Op>;
  const Place tap = W::tap(depth / Op::CHANNELS);
  const int z = input_position<typename W::Z>(at.z, tap.z),
            y = input_position<typename W::Y>(at.y, tap.y);
  const int x = input_position<typename W::X>(at.x, tap.x);
  return {
      op.x + (W::input_number(at.row, z, y, x) * Op::CHANNELS + depth % Op::CHANNELS),
      is_inside<typename W::Z>(z) && is_inside<typename W::Y>(y) && is_inside<typename W::X>(x)};
}

// The window whose `tap` reads `input`, or -1.
template <class Axis>
int window_reading(int input, int tap) {
  const unsigned start = input + Axis::PADDING - tap * Axis::DILATION;
  const bool exists =
      start <= unsigned(Axis::OUTPUT - 1) * Axis::STRIDE && start % Axis::STRIDE == 0;
  return exists ? start / Axis::STRIDE : -1;
}

// `matrix` is [windows, width]. Gives `column` of the window whose tap reads `input`.
template <class Op>
Source row_of_window(const float* matrix, unsigned width, Place input, unsigned tap_number,
                     unsigned column) {
  using W = Window<Op>;
  const Place tap = W::tap(tap_number);
  const int z = window_reading<typename W::Z>(input.z, tap.z),
            y = window_reading<typename W::Y>(input.y, tap.y);
  const int x = window_reading<typename W::X>(input.x, tap.x);
  return {matrix + (W::output_number(input.row, z, y, x) * width + column), (z | y | x) >= 0};
}

// y = im2col(x) @ weight. Row m is an output position, n an output channel, and k a tap and then an
// input channel.
template <class Op>
struct ConvolutionOutput : LinearOutput<Op> {
  static const float* image(const Op& op) { return op.x; }
  static Place corner(unsigned m) { return Window<Op>::output(m); }
  static Source a(const Op& op, unsigned m, unsigned k) { return window_value(op, corner(m), k); }
};

// A convolution with max pooling in its epilogue. The rows are ordered so that each FOLD of them
// lie under one pooling window, and only their maximum and its tap are stored.
template <class Op>
struct PooledOutput : ConvolutionOutput<Op> {
  using Pool = typename Op::Pool;
  using P = Pack<Op::C_VECTOR>;

  static Place corner(unsigned m) { return tiled_place<Pool>(m / Op::FOLD, m % Op::FOLD); }
  static Source a(const Op& op, unsigned m, unsigned k) { return window_value(op, corner(m), k); }

  WindowMax<Op::C_VECTOR> maximum;

  void store(const Op& op, unsigned m, unsigned n, P value) {
    const unsigned tap = m % Op::FOLD, at = m / Op::FOLD * Op::N + n;
    if (tap == 0) maximum = {};
    if (Op::has_bias) value = value + this->bias;
    maximum.include(tap,
                    P::of([&](int i) { return activated<typename Op::Activation>(value[i]); }));
    if (tap < Op::FOLD - 1) return;
    if constexpr (Op::has_choices) maximum.choice.store(reinterpret_cast<float*>(op.choices + at));
    P::of([&](int i) {
      return activated<typename Pool::Activation>(maximum.value[i]);
    }).store(op.y + at);
  }
};

// dx as one product. Row m is an input position, n an input channel, and k a tap and then an output
// channel.
template <class Op>
struct ConvolutionInputGradient : LinearInputGradient<Op> {
  static const float* image(const Op& op) { return op.dy; }
  static Place corner(unsigned m) { return Window<Op>::input(m); }
  static Source a(const Op& op, unsigned m, unsigned k) {
    return row_of_window<Op>(op.dy, Op::OUTPUTS, corner(m), k / Op::OUTPUTS, k % Op::OUTPUTS);
  }
  static Source b(const Op& op, unsigned n, unsigned k) {
    return {op.weight + ((k / Op::OUTPUTS * Op::CHANNELS + n) * Op::OUTPUTS + k % Op::OUTPUTS)};
  }
};

// dx by col2im, from `windows` [output positions, TAPS, N], the gradient of each window's values. A
// thread takes a pack of one input position's channels and gathers a term for each tap, so no two
// threads add to one value.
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
      const Source term =
          row_of_window<Op>(op.windows, Op::TAPS * Op::N, input, tap, tap * Op::N + n);
      total = total + (term.is_real ? Pack<V>::load(term.address) : Pack<V>{});
    }
    problem.store(op, m, n, total);
  });
}

// dweight = im2col(x)^T @ dy. Row m is a tap and then an input channel, n an output channel, and k
// an output position.
template <class Op>
struct ConvolutionWeightGradient : LinearWeightGradient<Op> {
  static Source a(const Op& op, unsigned m, unsigned k) {
    return window_value(op, Window<Op>::output(k), m);
  }
};
