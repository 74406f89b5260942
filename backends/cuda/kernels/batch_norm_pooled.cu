// Batch normalization with the max pooling after it. The values between them, and their gradients,
// are never stored. Only a window's maximum has a gradient, so the backward sums need only
// `picked`: the x that each maximum came from. `choices` holds a byte for each value here.
#pragma once
#include "batch_norm.cu"
#include "pooling.cu"

template <int V>
struct alignas(V) Taps {
  unsigned char numbers[V];
};

// The tap of a window along one axis that is nearest to `tap` and lies inside the input. Taking it
// in place of padding leaves the maximum as it is, and needs no branch.
template <class Axis>
int inside_tap(int output, int tap) {
  if (!Axis::IS_PADDED && !Axis::ROUNDS_UP) return tap;
  const int start = input_position<Axis>(output, 0);
  return min(max(start + tap, 0), Axis::SIZE - 1) - start;
}

// A thread takes a pack of channels at one pooled position, and normalizes each tap of its window.
template <class Op>
void normalize_and_pool(const Op& op, Grid grid) {
  using Pool = typename Op::Pool;
  using W = Window<Pool>;
  using Z = typename W::Z;
  using Y = typename W::Y;
  using X = typename W::X;
  constexpr int V = Op::VECTOR;
  const auto place = [](unsigned at) { return W::output(at / Op::CHANNELS); };
  each_pack<Normalizer<Op>>(op, grid, place, [&](unsigned at, Place out, const auto& normalizer) {
    const bool counts = is_real(op, W::input_number(out.row, 0, 0, 0));
    WindowMax<V> maximum;
    Pack<V> picked = {};
#pragma unroll
    for (int number = 0; number < Pool::TAPS; ++number) {
      const Place any = W::tap(number);
      const Place tap{0, inside_tap<Z>(out.z, any.z), inside_tap<Y>(out.y, any.y),
                      inside_tap<X>(out.x, any.x)};
      const unsigned position =
          W::input_number(out.row, input_position<Z>(out.z, tap.z), input_position<Y>(out.y, tap.y),
                          input_position<X>(out.x, tap.x));
      const auto x = Pack<V>::load(op.x + (position * Op::CHANNELS + at % Op::CHANNELS));
      const auto y = normalizer(x);
      const auto value = x.of([&](int i) { return activated<typename Op::Activation>(y[i]); });
      picked = x.of([&](int i) { return maximum.loses_to(i, value[i]) ? x[i] : picked[i]; });
      maximum.include(W::tap_number(tap.z, tap.y, tap.x), value);
    }
    picked.of([&](int i) {
      return activated<typename Pool::Activation>(counts ? maximum.value[i] : 0.0f);
    }).store(op.y + at);
    if constexpr (Op::has_choices) {
      Taps<V> taps;
#pragma unroll
      for (int i = 0; i < V; ++i) taps.numbers[i] = __float_as_int(maximum.choice[i]);
      reinterpret_cast<Taps<V>*>(op.choices)[at / V] = taps;
      picked.store(op.picked + at);
    }
  });
}

// The window that is `back` before the last one over a position, along one axis, and its tap there.
// If there is no such window, this is some other, and does not exist.
template <class Axis>
struct WindowOver {
  static constexpr int MOST = ceil_div(Axis::FILTER, Axis::STRIDE);
  int output, tap;
  bool exists;

  WindowOver(int position, int back) {
    const int wanted = (position + Axis::PADDING) / unsigned(Axis::STRIDE) - back;
    tap = position - input_position<Axis>(wanted, 0);
    exists = unsigned(wanted) < Axis::OUTPUT && tap < Axis::FILTER;
    output = min(max(wanted, 0), Axis::OUTPUT - 1);
  }
};

// A thread takes a pack of channels at one input position, and gathers dy from the windows over it.
template <class Op>
void unpool_and_normalize_backward(const Op& op, Grid grid) {
  using W = Window<typename Op::Pool>;
  using Z = WindowOver<typename W::Z>;
  using Y = WindowOver<typename W::Y>;
  using X = WindowOver<typename W::X>;
  constexpr int V = Op::VECTOR;
  const auto load = [&](unsigned at) {
    const Place in = W::input(at / Op::CHANNELS);
    Loaded<V> loaded{Pack<V>::load(op.x + at), {}, is_real(op, at / Op::CHANNELS)};
#pragma unroll
    for (int number = 0; number < Z::MOST * Y::MOST * X::MOST; ++number) {
      const Place back = place_of<Z::MOST, Y::MOST, X::MOST>(number);
      const Z z(in.z, back.z);
      const Y y(in.y, back.y);
      const X x(in.x, back.x);
      const int tap = z.exists && y.exists && x.exists ? W::tap_number(z.tap, y.tap, x.tap) : -1;
      const unsigned from =
          W::output_number(in.row, z.output, y.output, x.output) * Op::CHANNELS + at % Op::CHANNELS;
      const auto taps = reinterpret_cast<const Taps<V>*>(op.choices)[from / V];
      const auto dy = Pack<V>::load(op.dy + from);
#pragma unroll
      for (int i = 0; i < V; ++i) loaded.dy[i] += taps.numbers[i] == tap ? dy[i] : 0.0f;
    }
    return loaded;
  };
  each_pack<InputGradient<Op>>(op, grid, load, [&](unsigned at, auto loaded, const auto& gradient) {
    loaded.dy = before_own_activation<Op>(gradient, loaded.x, loaded.dy);
    gradient.store(op, at, loaded);
  });
}
