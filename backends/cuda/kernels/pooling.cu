// Max and average pooling. x is [rows, Z, Y, X, CHANNELS]; y and choices are [rows, output
// positions, CHANNELS]. A choice is the tap that held the maximum.
#pragma once
#include "activation.cu"
#include "window.cu"

template <class Op>
int width_of(const Op& op, int row) {
  if constexpr (Op::has_lengths) return op.lengths[row];
  return Op::X::SIZE;
}

// The taps of one axis that an average divides by.
template <class Op, class Axis>
int counted_taps(int output, int size) {
  const int start = input_position<Axis>(output, 0), stop = start + Axis::FILTER;
  if (Op::IS_AVERAGE) return max(min(stop, size) - max(start, 0), 1);
  return max(min(stop, size + Axis::PADDING_AFTER) - start, 1);
}

template <class Op>
float average_scale(int z, int y, int x, int width) {
  using W = Window<Op>;
  return 1.0f / (counted_taps<Op, typename W::Z>(z, W::Z::SIZE) *
                 counted_taps<Op, typename W::Y>(y, W::Y::SIZE) *
                 counted_taps<Op, typename W::X>(x, width));
}

// Calls body(tap, position) for each tap of a window that lies inside the input.
template <class Axis, class Body>
void each_tap(int output, int size, Body body) {
#pragma unroll 4
  for (int tap = 0; tap < Axis::FILTER; ++tap) {
    const int position = input_position<Axis>(output, tap);
    if (unsigned(position) < unsigned(size)) body(tap, position);
  }
}

// Calls body(tap, output) for each window over a position.
template <class Axis, class Body>
void each_window(int position, Body body) {
  const int last = (position + Axis::PADDING) / Axis::STRIDE;
#pragma unroll 4
  for (int back = 0; back < ceil_div(Axis::FILTER, Axis::STRIDE); ++back) {
    const int output = last - back, tap = position - input_position<Axis>(output, 0);
    if (unsigned(output) < Axis::OUTPUT && tap < Axis::FILTER) body(tap, output);
  }
}

// The largest of a window's values so far, and its tap. The first of equals wins, and NaN passes.
template <int V>
struct WindowMax {
  Pack<V> value = {}, choice = Pack<V>::of([](int) { return __int_as_float(-1); });

  void include(int tap, Pack<V> other) {
#pragma unroll
    for (int v = 0; v < V; ++v)
      if (__float_as_int(choice[v]) < 0 || other[v] > value[v] || other[v] != other[v]) {
        value[v] = other[v];
        choice[v] = __int_as_float(tap);
      }
  }
};

// dy where `tap` was the choice, else zero.
template <int V>
Pack<V> where_chosen(Pack<V> choice, int tap, Pack<V> dy) {
  return Pack<V>::of([&](int v) { return __float_as_int(choice[v]) == tap ? dy[v] : 0.0f; });
}

// For windows that tile their input: the input position under a window's tap.
template <class Pool>
Place tiled_place(unsigned window, unsigned tap) {
  const Place out = Window<Pool>::output(window), in = Window<Pool>::tap(tap);
  return {out.row, out.z * Pool::Z::FILTER + in.z, out.y * Pool::Y::FILTER + in.y,
          out.x * Pool::X::FILTER + in.x};
}

// A thread takes a pack of channels at one output position, and loops over its window's taps.
template <class Op>
void pool(const Op& op, Grid grid) {
  using W = Window<Op>;
  constexpr int V = Op::VECTOR;
  grid.each(Op::SIZE / V, [&](unsigned pack) {
    const unsigned at = pack * V, channel = at % Op::CHANNELS;
    const Place out = W::output(at / Op::CHANNELS);
    const int width = width_of(op, out.row);
    Pack<V> sum = {};
    WindowMax<V> maximum;
    each_tap<typename W::Z>(out.z, W::Z::SIZE, [&](int i, int z) {
      each_tap<typename W::Y>(out.y, W::Y::SIZE, [&](int j, int y) {
        each_tap<typename W::X>(out.x, width, [&](int k, int x) {
          const auto value =
              Pack<V>::load(op.x + (W::input_number(out.row, z, y, x) * Op::CHANNELS + channel));
          if (Op::IS_MAX) maximum.include(W::tap_number(i, j, k), value);
          else sum = sum + value;
        });
      });
    });
    if constexpr (Op::has_choices) maximum.choice.store(reinterpret_cast<float*>(op.choices + at));
    const float scale = average_scale<Op>(out.z, out.y, out.x, width);
    store_output(op, at,
                 Op::IS_MAX ? maximum.value : sum.of([&](int v) { return sum[v] * scale; }));
  });
}

// A thread takes a pack of channels at one input position. It gathers dy from the windows over that
// position, so no two threads add to one value.
template <class Op>
void pool_backward(const Op& op, Grid grid) {
  using W = Window<Op>;
  constexpr int V = Op::VECTOR;
  grid.each(Op::SIZE / V, [&](unsigned pack) {
    const unsigned at = pack * V, channel = at % Op::CHANNELS;
    const Place in = W::input(at / Op::CHANNELS);
    const int width = width_of(op, in.row);
    Pack<V> total = {};
    if (in.x < width)
      each_window<typename W::Z>(in.z, [&](int i, int z) {
        each_window<typename W::Y>(in.y, [&](int j, int y) {
          each_window<typename W::X>(in.x, [&](int k, int x) {
            const unsigned from = W::output_number(in.row, z, y, x) * Op::CHANNELS + channel;
            const auto dy = Pack<V>::load(op.dy + from);
            if constexpr (Op::IS_MAX) {
              const auto choice = Pack<V>::load(reinterpret_cast<const float*>(op.choices + from));
              total = total + where_chosen(choice, W::tap_number(i, j, k), dy);
            } else {
              const float scale = average_scale<Op>(z, y, x, width);
              total = total + Pack<V>::of([&](int v) { return dy[v] * scale; });
            }
          });
        });
      });
    store_gradient(op, at, total);
  });
}
