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

  bool loses_to(int v, float other) const {
    return __float_as_int(choice[v]) < 0 || other > value[v] || other != other;
  }

  void include(Pack<V> taps, Pack<V> other) {
#pragma unroll
    for (int v = 0; v < V; ++v)
      if (loses_to(v, other[v])) {
        value[v] = other[v];
        choice[v] = taps[v];
      }
  }

  void include(int tap, Pack<V> other) {
    include(Pack<V>::of([&](int) { return __int_as_float(tap); }), other);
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

// Calls body(tap, input position) for each tap of the window at `out` that lies inside the input.
template <class Axes, class Body>
void each_window_tap(Place out, int width, Body body) {
  using W = Window<Axes>;
  each_tap<typename W::Z>(out.z, W::Z::SIZE, [&](int i, int z) {
    each_tap<typename W::Y>(out.y, W::Y::SIZE, [&](int j, int y) {
      each_tap<typename W::X>(out.x, width, [&](int k, int x) {
        body(W::tap_number(i, j, k), W::input_number(out.row, z, y, x));
      });
    });
  });
}

// Calls body(tap, the window's place) for each window over the input position `in`.
template <class Axes, class Body>
void each_window_over(Place in, Body body) {
  using W = Window<Axes>;
  each_window<typename W::Z>(in.z, [&](int i, int z) {
    each_window<typename W::Y>(in.y, [&](int j, int y) {
      each_window<typename W::X>(
          in.x, [&](int k, int x) { body(W::tap_number(i, j, k), Place{in.row, z, y, x}); });
    });
  });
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
    each_window_tap<Op>(out, width, [&](int tap, unsigned position) {
      const auto value = Pack<V>::load(op.x + (position * Op::CHANNELS + channel));
      if (Op::IS_MAX) maximum.include(tap, value);
      else sum = sum + value;
    });
    if constexpr (Op::has_choices) maximum.choice.store(reinterpret_cast<float*>(op.choices + at));
    const float scale = average_scale<Op>(out.z, out.y, out.x, width);
    store_output(op, at,
                 Op::IS_MAX ? maximum.value : sum.of([&](int v) { return sum[v] * scale; }));
  });
}

// Pooling with one window over each whole row. A block takes a row's strip of ACROSS packs of
// channels. Its threads form [DOWN, ACROSS], and each reduces a run of RUN neighbouring positions.
// The first ACROSS threads then merge the runs in order, from shared memory.
template <class Op>
void pool_globally(const Op& op, Grid grid) {
  using P = Pack<Op::VECTOR>;
  constexpr int V = Op::VECTOR, DOWN = THREADS / Op::ACROSS, RUN = ceil_div(Op::TAPS, DOWN);
  constexpr int STRIPS = ceil_div(Op::CHANNELS, Op::ACROSS * V);
  float *values = shared_memory() + threadIdx.x * V, *choices = values + THREADS * V;
  for (int item = grid.block; item < Op::SIZE / Op::CHANNELS * STRIPS; item += grid.blocks) {
    const int row = item / STRIPS, first = threadIdx.x / Op::ACROSS * RUN;
    const int channel = (item % STRIPS * Op::ACROSS + threadIdx.x % Op::ACROSS) * V;
    const int width = min(width_of(op, row), Op::X::SIZE);
    const int taps = channel < Op::CHANNELS ? Op::TAPS / Op::X::SIZE * width : 0;
    P sum = {};
    WindowMax<V> maximum;
#pragma unroll 8
    for (int tap = first; tap < min(first + RUN, taps); ++tap) {
      const P value = P::load(op.x + ((row * Op::TAPS + tap) * Op::CHANNELS + channel));
      if (Op::IS_MAX) maximum.include(tap, value);
      else sum = sum + value;
    }
    (Op::IS_MAX ? maximum.value : sum).store(values);
    maximum.choice.store(choices);
    __syncthreads();
    if (first == 0 && channel < Op::CHANNELS) {
#pragma unroll 4
      for (int run = 1; run < ceil_div(taps, RUN); ++run) {
        const P value = P::load(values + run * Op::ACROSS * V);
        if (Op::IS_MAX) maximum.include(P::load(choices + run * Op::ACROSS * V), value);
        else sum = sum + value;
      }
      const unsigned at = row * Op::CHANNELS + channel;
      if constexpr (Op::has_choices)
        maximum.choice.store(reinterpret_cast<float*>(op.choices + at));
      const float scale = average_scale<Op>(0, 0, 0, width);
      store_output(op, at,
                   Op::IS_MAX ? maximum.value : P::of([&](int v) { return sum[v] * scale; }));
    }
    __syncthreads();
  }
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
      each_window_over<Op>(in, [&](int tap, Place out) {
        const unsigned from =
            W::output_number(out.row, out.z, out.y, out.x) * Op::CHANNELS + channel;
        const auto dy = Pack<V>::load(op.dy + from);
        if constexpr (Op::IS_MAX) {
          const auto choice = Pack<V>::load(reinterpret_cast<const float*>(op.choices + from));
          total = total + where_chosen(choice, tap, dy);
        } else {
          const float scale = average_scale<Op>(out.z, out.y, out.x, width);
          total = total + Pack<V>::of([&](int v) { return dy[v] * scale; });
        }
      });
    store_gradient(op, at, total);
  });
}
