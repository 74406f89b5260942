// A map: formulas over strided views, with reductions along some of the axes. maps.py prints the
// formulas and the views' addresses as Op::run.
//
// Packs of VECTOR values run along the last axis. An item is one position on the axes that are
// kept, or one pack of them if the last axis is kept. A team of TEAM threads takes an item, and
// deals out its PLACES positions or packs on the reduced axes. The members of a team lie GAP
// threads apart, so that neighbouring threads read neighbouring packs either way.
#pragma once
#include "common.cu"

// V values that lie STRIDE apart, as floats.
template <int V, int STRIDE, class Value>
Pack<V> load_strided(const Value* first) {
  return Pack<V>::of([&](int i) { return float(first[i * STRIDE]); });
}

template <int V, int STRIDE, class Value>
void store_strided(Value* first, const Pack<V>& pack) {
#pragma unroll
  for (int i = 0; i < (STRIDE ? V : 1); ++i) first[i * STRIDE] = pack[i];
}

struct Sum {
  static float neutral() { return 0.0f; }
  static float of(float a, float b) { return a + b; }
};

struct Max {
  static float neutral() { return __int_as_float(0xff800000); }
  static float of(float a, float b) { return fmaxf(a, b); }
};

template <class Op>
struct Team {
  static constexpr int V = Op::VECTOR, SPAN = Op::TEAM * Op::GAP;
  static constexpr int ROUNDS = ceil_div(Op::PLACES, Op::TEAM);

  // A thread without an item repeats the block's first, since all must join the reductions.
  unsigned item, member;
  bool has_item;

  // Calls body(place, is_real) for this member's places. Past the end it repeats the last one.
  template <class Body>
  void each(Body body) const {
    constexpr int UNROLLED = constant_min(ROUNDS, 4);
#pragma unroll UNROLLED
    for (int round = 0; round < ROUNDS; ++round) {
      const unsigned place = round * Op::TEAM + member;
      const bool is_real = Op::PLACES % Op::TEAM == 0 || place < Op::PLACES;
      body(is_real ? place : Op::PLACES - 1u, is_real);
    }
  }

  // Gives every member the team's result: by shuffles within a warp, and through shared memory
  // between warps.
  template <class Kind>
  static float across_members(float value) {
#pragma unroll
    for (int step = Op::GAP; step < constant_min(SPAN, WARP); step *= 2)
      value = Kind::of(value, __shfl_xor_sync(~0u, value, step));
    if constexpr (SPAN > WARP && Op::TEAM > 1) {
      constexpr int STEP = Op::GAP > WARP ? Op::GAP : WARP;
      float* shared = shared_memory();
      shared[threadIdx.x] = value;
      __syncthreads();
      const float* first = shared + (threadIdx.x / SPAN * SPAN + threadIdx.x % STEP);
      value = first[0];
#pragma unroll
      for (int at = STEP; at < SPAN; at += STEP) value = Kind::of(value, first[at]);
      __syncthreads();
    }
    return value;
  }

  template <class Kind>
  static Pack<V> reduce(const Pack<V>& own) {
    if constexpr (Op::REDUCES_LAST) {
      float value = own[0];
#pragma unroll
      for (int i = 1; i < V; ++i) value = Kind::of(value, own[i]);
      value = across_members<Kind>(value);
      return Pack<V>::of([&](int) { return value; });
    } else {
      return Pack<V>::of([&](int i) { return across_members<Kind>(own[i]); });
    }
  }
};

// A block takes PER_BLOCK of the ITEMS at a time. A loss writes to the clock's row of its first
// tensor, and its first thread advances the clock.
template <class Op>
void map_views(const Op& op, Grid grid) {
  constexpr unsigned SPAN = Team<Op>::SPAN;
  Op moved = op;
  int feed_row = 0;
  if constexpr (Op::has_clock) {
    feed_row = op.clock[Clock::CURRENT];
    moved.write0 += feed_row * Op::ITEMS;
  }
  const unsigned in_block = threadIdx.x / SPAN * Op::GAP + threadIdx.x % Op::GAP;
  const bool is_idle_warp = SPAN <= WARP && threadIdx.x / WARP * WARP / Op::TEAM >= Op::PER_BLOCK;
  for (unsigned first = grid.block * Op::PER_BLOCK; first < Op::ITEMS && !is_idle_warp;
       first += grid.blocks * Op::PER_BLOCK) {
    const bool has_item = in_block < Op::PER_BLOCK && first + in_block < Op::ITEMS;
    if (Op::TEAM > 1 || has_item)
      Op::run(moved, Team<Op>{has_item ? first + in_block : first, threadIdx.x / Op::GAP % Op::TEAM,
                              has_item});
  }
  if constexpr (Op::has_clock)
    if (grid.is_first_thread()) op.clock[Clock::NEXT] = feed_row + 1;
}
