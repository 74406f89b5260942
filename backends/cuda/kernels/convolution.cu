// Convolution as a linear layer whose input matrix is never stored: each of its values is
// fetched from its window. weight is [taps * CHANNELS, OUTPUTS].
#pragma once
#include "linear.cu"
#include "window.cu"

template <class Axis>
bool is_inside(int position) {
  return Axis::PADDING + Axis::PADDING_AFTER == 0 || unsigned(position) < Axis::SIZE;
}

// Value `depth` (a tap, then a channel) of the window at output position `window`.
template <class Op>
Source window_value(const Op& op, unsigned window, unsigned depth) {
  using W = Window<Op>;
  const Place at = W::output(window), tap = W::tap(depth / Op::CHANNELS);
  const int z = read_by<typename W::Z>(at.z, tap.z), y = read_by<typename W::Y>(at.y, tap.y);
  const int x = read_by<typename W::X>(at.x, tap.x);
  return {op.x + (W::input_number(at.row, z, y, x) * Op::CHANNELS + depth % Op::CHANNELS),
          is_inside<typename W::Z>(z) && is_inside<typename W::Y>(y) && is_inside<typename W::X>(x)};
}

// The window whose `tap` reads `input`, or -1.
template <class Axis>
int reader_of(int input, int tap) {
  const unsigned start = input + Axis::PADDING - tap * Axis::DILATION;
  const bool exists = start <= unsigned(Axis::OUTPUT - 1) * Axis::STRIDE && start % Axis::STRIDE == 0;
  return exists ? start / Axis::STRIDE : -1;
}

template <class Op>
struct ConvolutionOutput : LinearOutput<Op> {
  static Source a(const Op& op, unsigned m, unsigned k) { return window_value(op, m, k); }
};

// Rows are input positions; the depth is a tap, then an output channel.
template <class Op>
struct ConvolutionInputGradient : LinearInputGradient<Op> {
  static Source a(const Op& op, unsigned m, unsigned k) {
    using W = Window<Op>;
    const Place at = W::input(m), tap = W::tap(k / Op::OUTPUTS);
    const int z = reader_of<typename W::Z>(at.z, tap.z), y = reader_of<typename W::Y>(at.y, tap.y);
    const int x = reader_of<typename W::X>(at.x, tap.x);
    const unsigned window = W::output_number(at.row, z, y, x);
    return {op.dy + (window * Op::OUTPUTS + k % Op::OUTPUTS), (z | y | x) >= 0};
  }
  static Source b(const Op& op, unsigned n, unsigned k) {
    return {op.weight + ((k / Op::OUTPUTS * Op::CHANNELS + n) * Op::OUTPUTS + k % Op::OUTPUTS)};
  }
};

template <class Op>
struct ConvolutionWeightGradient : LinearWeightGradient<Op> {
  static Source a(const Op& op, unsigned m, unsigned k) {
    return m < Op::INPUTS ? window_value(op, k, m) : Source{BIAS_ROW.values};
  }
};
