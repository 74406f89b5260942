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

// A thread takes a pack of channels at one pooled position, and normalizes each tap of its window.
template <class Op>
void normalize_and_pool(const Op& op, Grid grid) {
  using Pool = typename Op::Pool;
  constexpr int V = Op::VECTOR;
  grid.each(Op::SIZE / V, [&](unsigned pack) {
    const unsigned at = pack * V, channel = at % Op::CHANNELS;
    const Place out = Window<Pool>::output(at / Op::CHANNELS);
    const bool counts = is_real(op, Window<Pool>::input_number(out.row, 0, 0, 0));
    const Normalizer<Op> normalizer(op, channel);
    WindowMax<V> maximum;
    Pack<V> picked = {};
    each_window_tap<Pool>(out, Pool::X::SIZE, [&](int tap, unsigned position) {
      const auto x = Pack<V>::load(op.x + (position * Op::CHANNELS + channel)), y = normalizer(x);
      const auto value = x.of([&](int i) { return activated<typename Op::Activation>(y[i]); });
      picked = x.of([&](int i) { return maximum.loses_to(i, value[i]) ? x[i] : picked[i]; });
      maximum.include(tap, value);
    });
    picked.of([&](int i) {
      return activated<typename Pool::Activation>(counts ? maximum.value[i] : 0.0f);
    }).store(op.y + at);
    if constexpr (Op::has_choices) {
      Taps<V> taps;
#pragma unroll
      for (int i = 0; i < V; ++i) taps.numbers[i] = __float_as_int(maximum.choice[i]);
      reinterpret_cast<Taps<V>*>(op.choices)[pack] = taps;
      picked.store(op.picked + at);
    }
  });
}

// A thread takes a pack of channels at one input position, and gathers dy from the windows over it.
template <class Op>
void unpool_and_normalize_backward(const Op& op, Grid grid) {
  using W = Window<typename Op::Pool>;
  constexpr int V = Op::VECTOR;
  grid.each(Op::SIZE / V, [&](unsigned pack) {
    const unsigned at = pack * V, channel = at % Op::CHANNELS;
    const auto x = Pack<V>::load(op.x + at);
    Pack<V> total = {};
    each_window_over<typename Op::Pool>(W::input(at / Op::CHANNELS), [&](int tap, Place out) {
      const unsigned from = W::output_number(out.row, out.z, out.y, out.x) * Op::CHANNELS + channel;
      const auto taps = reinterpret_cast<const Taps<V>*>(op.choices)[from / V];
      const auto dy = Pack<V>::load(op.dy + from);
      total = total + dy.of([&](int i) { return taps.numbers[i] == tap ? dy[i] : 0.0f; });
    });
    store_input_gradient(op, at, x, before_own_activation(op, channel, x, total));
  });
}
