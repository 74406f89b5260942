// Wide recurrent layers in one cooperative launch, on tensor cores. An item is UNITS units of
// SAMPLES samples; its block keeps those units' columns of the weights in registers.
//
// At each step the items of the same samples trade values through global memory. A value's two
// lowest bits tell which step it is from, so a reader just waits for it, with no barrier or fence.
// Two buffers are enough: nobody can write step t + 2 before all have read step t.
#pragma once
#include "rnn_cells.cu"

template <class Op>
struct Item {
  static constexpr int H = Op::HIDDEN, U = Op::UNITS, S = Op::SAMPLES, COLUMNS = Op::GATES * U;
  static constexpr int STRIPS = ceil_div(H, U), GROUPS = ceil_div(Op::BATCH, S),
                       COUNT = STRIPS * GROUPS;
  static constexpr int TILES = ceil_div(ceil_div(H, 16), WARPS);  // of 16 units, for each warp

  const int number, strip = number % STRIPS, group = number / STRIPS;
  // This thread's cell.
  const int unit = strip * U + threadIdx.x % U, sample = group * S + threadIdx.x / U;
  const bool has_seat = threadIdx.x < U * S, has_cell = has_seat && unit < H && sample < Op::BATCH;

  static int first_of(int tile) { return (tile * WARPS + threadIdx.x / WARP) * 16; }

  unsigned weight(const Op& op, int k, int column) const {
    const int own = strip * U + column % U;
    const bool exists = k < H && column < COLUMNS && own < H;
    return exists ? to_tf32(op.weight[(k * Op::GATES + column / U) * H + own]) : 0;
  }

  // The SIZE floats in which this group trades at a step.
  template <int SIZE>
  float* market(const Op& op, int tick) const {
    return op.trade + (tick % 2 * GROUPS + group) * SIZE;
  }
};

inline int stamp_of(int tick) { return 1 + tick / 2 % 2; }  // 0 is for a cleared buffer
inline float stamped(float value, int stamp) {
  return __int_as_float(__float_as_int(value) & ~3 | stamp);
}

// Waits until each pack at locate(i) has the stamp of `tick`. One that is not real is zero.
template <int COUNT, class Locate>
void receive(Pack<4> (&packs)[COUNT], int tick, Locate locate) {
  int wrong;
  do {
    wrong = 0;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      const Source source = locate(i);
      packs[i] = Pack<4>::of([&](int) { return stamped(0.0f, stamp_of(tick)); });
      if (source.is_real) load_across_blocks(packs[i].values, source.address);
    }
#pragma unroll
    for (int i = 0; i < 4 * COUNT; ++i)
      wrong |= __float_as_int(packs[i / 4][i % 4]) ^ stamp_of(tick);
  } while (any_lane_waits(wrong & 3));
#pragma unroll
  for (int i = 0; i < 4 * COUNT; ++i) packs[i / 4][i % 4] = stamped(packs[i / 4][i % 4], 0);
}

template <class Op>
void clear_trade(const Op& op, Grid grid) {
  grid.each(Op::SIZE / Op::VECTOR,
            [&](unsigned i) { Pack<Op::VECTOR>{}.store(op.trade + i * Op::VECTOR); });
}

// Calls step(item, tick, length, is_new). With fewer blocks than items, a block changes its item
// each time, and must load again what it would have kept.
template <class Op, class Step>
void each_step(const Op& op, Grid grid, Step step) {
  int length = 0;
#pragma unroll 1
  for (int tick = 0; tick < Op::STEPS; ++tick)
#pragma unroll 1
    for (int number = grid.block; number < Item<Op>::COUNT; number += grid.blocks) {
      const Item<Op> item{number};
      const bool is_new = tick == 0 || grid.blocks < Item<Op>::COUNT;
      if (is_new) length = item.has_cell ? op.lengths[item.sample] : 0;
      step(item, tick, length, is_new);
    }
}

// Items trade their states, as [SAMPLES, STRIPS * UNITS]. The warps share the depth.
template <class Op>
void run_spread(const Op& op, Grid grid) {
  using I = Item<Op>;
  constexpr int H = I::H, G = Op::GATES, U = I::U, S = I::S, WIDTH = I::STRIPS * U;
  constexpr int DOWN = ceil_div(I::COLUMNS, 16), ACROSS = S / 8, PITCH = DOWN * 16 + 4;
  const int group = lane() / 4, member = lane() % 4;
  float* shared = shared_memory();  // [WARPS, SAMPLES, PITCH]
  unsigned weights[I::TILES][2][DOWN][4];
  float biases[G];
  ForwardCell<Op> cell;
  each_step(op, grid, [&](const I& item, int tick, int length, bool is_new) {
    const int time = Op::DIRECTION ? Op::STEPS - 1 - tick : tick;
    const unsigned row = item.sample * Op::STEPS + time, own = item.number * THREADS + threadIdx.x;
    if (is_new) {
#pragma unroll
      for (int i = 0; i < I::TILES * 2 * DOWN; ++i)
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const int tile = i / (2 * DOWN), half = i / DOWN % 2, down = i % DOWN;
          weights[tile][half][down][j] = item.weight(
              op, I::first_of(tile) + 4 * member + 2 * half + j / 2, down * 16 + j % 2 * 8 + group);
        }
#pragma unroll
      for (int gate = 0; gate < G; ++gate) biases[gate] = op.bias[gate * H + min(item.unit, H - 1)];
      cell.h = tick ? op.kept[2 * own] : 0.0f, cell.c = tick ? op.kept[2 * own + 1] : 0.0f;
    }
    if (time < length) cell.load_gates(op.gates + cell.gates_at(row, item.unit));

    Pack<4> state[I::TILES * ACROSS] = {};
    if (tick)
      receive(state, tick - 1, [&](int i) {
        const int k = I::first_of(i / ACROSS) + 4 * member;
        const float* states = item.template market<S * WIDTH>(op, tick - 1);
        return Source{states + (i % ACROSS * 8 + group) * WIDTH + k, k < WIDTH};
      });
    float sums[DOWN][ACROSS][4] = {};
#pragma unroll
    for (int i = 0; i < I::TILES * ACROSS * 2; ++i) {
      const Pack<4>& pack = state[i / 2];
      const unsigned right[2] = {to_tf32(pack[i % 2 * 2]), to_tf32(pack[i % 2 * 2 + 1])};
#pragma unroll
      for (int down = 0; down < DOWN; ++down)
        multiply_tf32(sums[down][i / 2 % ACROSS], weights[i / 2 / ACROSS][i % 2][down], right);
    }
    __syncthreads();  // the last sums have been read
#pragma unroll
    for (int i = 0; i < DOWN * ACROSS * 4; ++i) {
      const int down = i / (4 * ACROSS), across = i / 4 % ACROSS,
                sample = across * 8 + 2 * member + i % 2;
      shared[(threadIdx.x / WARP * S + sample) * PITCH + down * 16 + i / 2 % 2 * 8 + group] =
          sums[down][across][i % 4];
    }
    __syncthreads();

    if (time < length) {
      float hidden[G];
#pragma unroll
      for (int gate = 0; gate < G; ++gate)
        hidden[gate] = biases[gate] + sum_of<1, WARPS, S * PITCH>(shared + threadIdx.x / U * PITCH +
                                                                  gate * U + threadIdx.x % U)[0];
      cell.run(hidden);
    }
    if (item.has_seat)
      store_across_blocks(
          item.template market<S * WIDTH>(op, tick) + threadIdx.x / U * WIDTH + item.unit,
          stamped(cell.h, stamp_of(tick)));
    if (time < length) cell.store(op, row, item.unit);
    else if (item.has_cell) cell.skip(op, row, item.unit);
    if (Op::IS_LAST && tick == Op::STEPS - 1 && item.has_cell)
      op.y[cell.output_at(row, item.unit)] = cell.h;
    if (grid.blocks < I::COUNT) op.kept[2 * own] = cell.h, op.kept[2 * own + 1] = cell.c;
  });
}

// An item's columns give a share of every unit's gradient. Items trade those shares, as
// [strip for, strip from, UNITS, SAMPLES]. The warps share the units.
template <class Op>
void run_spread_backward(const Op& op, Grid grid) {
  using I = Item<Op>;
  constexpr int G = Op::GATES, U = I::U, S = I::S, INBOX = I::STRIPS * U * S;
  constexpr int DEEP = I::COLUMNS / 8, ACROSS = S / 8, PITCH = I::COLUMNS + 4;
  const int group = lane() / 4, member = lane() % 4;
  float *shares = shared_memory(), *gradient = shares + 4 * THREADS;  // [SAMPLES, PITCH]
  unsigned weights[I::TILES][DEEP][4];
  BackwardCell<Op> cell;
  each_step(op, grid, [&](const I& item, int tick, int length, bool is_new) {
    const int time = Op::DIRECTION ? tick : Op::STEPS - 1 - tick;
    const unsigned row = item.sample * Op::STEPS + time, own = item.number * THREADS + threadIdx.x;
    if (is_new) {
#pragma unroll
      for (int i = 0; i < I::TILES * DEEP; ++i)
#pragma unroll
        for (int j = 0; j < 4; ++j)
          weights[i / DEEP][i % DEEP][j] = item.weight(
              op, I::first_of(i / DEEP) + j % 2 * 8 + group, i % DEEP * 8 + j / 2 * 4 + member);
      cell.carried = tick ? op.kept[own] : 0.0f;
    }
    if (time < length) cell.load(op, row, item.unit, length);

    Pack<4> packs[ceil_div(INBOX, 4 * THREADS)] = {}, total = {};
    if (tick)
      receive(packs, tick - 1, [&](int i) {
        const int at = (i * THREADS + threadIdx.x) * 4;
        return Source{
            item.template market<I::STRIPS * INBOX>(op, tick - 1) + item.strip * INBOX + at,
            at < INBOX};
      });
#pragma unroll
    for (const Pack<4>& pack : packs) total = total + pack;
    total.store(shares + 4 * threadIdx.x);
    __syncthreads();

    if (time < length)
      cell.run(sum_of<1, 4 * THREADS / (U * S), U * S>(shares + threadIdx.x % U * S +
                                                       threadIdx.x / U)[0]);
#pragma unroll
    for (int gate = 0; gate < G; ++gate)
      if (item.has_seat)
        gradient[threadIdx.x / U * PITCH + gate * U + threadIdx.x % U] =
            time < length ? cell.dhidden[gate] : 0.0f;
    __syncthreads();

    float sums[I::TILES][ACROSS][4] = {};
#pragma unroll
    for (int i = 0; i < DEEP * ACROSS; ++i) {
      const float* first = gradient + (i % ACROSS * 8 + group) * PITCH + i / ACROSS * 8 + member;
      const unsigned right[2] = {to_tf32(first[0]), to_tf32(first[4])};
#pragma unroll
      for (int tile = 0; tile < I::TILES; ++tile)
        multiply_tf32(sums[tile][i % ACROSS], weights[tile][i / ACROSS], right);
    }
    float* outbox =
        item.template market<I::STRIPS * INBOX>(op, tick) + item.strip * U * S + 2 * member;
#pragma unroll
    for (int i = 0; i < I::TILES * ACROSS * 2; ++i) {
      const int tile = i / (2 * ACROSS), across = i / 2 % ACROSS,
                unit = I::first_of(tile) + i % 2 * 8 + group;
      const float* pair = sums[tile][across] + i % 2 * 2;
      if (unit < I::STRIPS * U)
        store_across_blocks(outbox + unit / U * INBOX + unit % U * S + across * 8,
                            stamped(pair[0], stamp_of(tick)), stamped(pair[1], stamp_of(tick)));
    }
    if (time < length) cell.store(op, row, item.unit);
    else if (item.has_cell) cell.skip(op, row, item.unit);
    if (grid.blocks < I::COUNT) op.kept[own] = cell.carried;
  });
}
