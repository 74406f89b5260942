// Wide recurrent layers in one cooperative launch, on tensor cores. A work item is a strip of UNITS
// units for a group of SAMPLES samples. Its block keeps those units' columns of the weight in
// registers, as fragments. rnn_cells.cu gives the layouts.
//
// At each step the items of one group exchange values through global memory. A value's two lowest
// bits are a tag of its iteration, so a reader polls for it, with no barrier or fence. Two buffers
// are enough: no block can write iteration t + 2 before all have read iteration t.
#pragma once
#include "rnn_cells.cu"

template <class Op>
struct WorkItem {
  static constexpr int H = Op::HIDDEN, U = Op::UNITS, S = Op::SAMPLES, COLUMNS = Op::GATES * U;
  static constexpr int STRIPS = ceil_div(H, U), GROUPS = ceil_div(Op::BATCH, S),
                       COUNT = STRIPS * GROUPS;
  static constexpr int TILES = ceil_div(ceil_div(H, 16), WARPS);  // of 16 units, for each warp

  const int number, strip = number % STRIPS, group = number / STRIPS;
  // The first UNITS * SAMPLES threads form [SAMPLES, UNITS], and each runs one cell.
  const int unit = strip * U + threadIdx.x % U, sample = group * S + threadIdx.x / U;
  const bool is_in_item = threadIdx.x < U * S,
             has_cell = is_in_item && unit < H && sample < Op::BATCH;

  static int first_of(int tile) { return (tile * WARPS + threadIdx.x / WARP) * 16; }

  unsigned weight(const Op& op, int k, int column) const {
    const int own = strip * U + column % U;
    const bool exists = k < H && column < COLUMNS && own < H;
    return exists ? to_tf32(op.weight[(k * Op::GATES + column / U) * H + own]) : 0;
  }

  // This group's buffer at an iteration. exchange is [2, GROUPS, SIZE].
  template <int SIZE>
  float* exchange_buffer(const Op& op, int iteration) const {
    return op.exchange + (iteration % 2 * GROUPS + group) * SIZE;
  }
};

inline int tag_of(int iteration) { return 1 + iteration / 2 % 2; }  // 0 is for a cleared buffer
inline float tagged(float value, int tag) {
  return __int_as_float(__float_as_int(value) & ~3 | tag);
}

// Waits until each pack at locate(i) has the tag of `iteration`. One that is not real is zero.
template <int COUNT, class Locate>
void receive(Pack<4> (&packs)[COUNT], int iteration, Locate locate) {
  int wrong;
  do {
    wrong = 0;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      const Source source = locate(i);
      packs[i] = Pack<4>::of([&](int) { return tagged(0.0f, tag_of(iteration)); });
      if (source.is_real) load_across_blocks(packs[i].values, source.address);
    }
#pragma unroll
    for (int i = 0; i < 4 * COUNT; ++i)
      wrong |= __float_as_int(packs[i / 4][i % 4]) ^ tag_of(iteration);
  } while (any_lane_waits(wrong & 3));
#pragma unroll
  for (int i = 0; i < 4 * COUNT; ++i) packs[i / 4][i % 4] = tagged(packs[i / 4][i % 4], 0);
}

// Zeroes the exchange buffers, with a thread for each pack, so that no tag of an earlier run is
// left.
template <class Op>
void clear_exchange(const Op& op, Grid grid) {
  grid.each(Op::SIZE / Op::VECTOR,
            [&](unsigned i) { Pack<Op::VECTOR>{}.store(op.exchange + i * Op::VECTOR); });
}

// Calls step(item, iteration, length, must_load). With fewer blocks than items, a block changes its
// item at each call, and must load its weights and carried state again.
template <class Op, class Step>
void each_step(const Op& op, Grid grid, Step step) {
  int length = 0;
#pragma unroll 1
  for (int iteration = 0; iteration < Op::STEPS; ++iteration)
#pragma unroll 1
    for (int number = grid.block; number < WorkItem<Op>::COUNT; number += grid.blocks) {
      const WorkItem<Op> item{number};
      const bool must_load = iteration == 0 || grid.blocks < WorkItem<Op>::COUNT;
      if (must_load) length = item.has_cell ? op.lengths[item.sample] : 0;
      step(item, iteration, length, must_load);
    }
}

// Items exchange their states as [SAMPLES, STRIPS * UNITS]. A block multiplies weight^T [COLUMNS,
// HIDDEN] by state^T [HIDDEN, SAMPLES], and each warp takes every WARPS-th tile of 16 along HIDDEN.
// Within a tile, the depth is permuted so that a lane's fragment is one pack of the state. The
// warps' sums meet in shared memory, where each cell's thread adds its own.
template <class Op>
void run_cooperative(const Op& op, Grid grid) {
  using I = WorkItem<Op>;
  constexpr int H = I::H, G = Op::GATES, U = I::U, S = I::S, WIDTH = I::STRIPS * U;
  constexpr int DOWN = ceil_div(I::COLUMNS, 16), ACROSS = S / 8, PITCH = DOWN * 16 + 4;
  const int group = lane() / 4, member = lane() % 4;
  float* shared = shared_memory();  // [WARPS, SAMPLES, PITCH]
  unsigned weights[I::TILES][2][DOWN][4];
  float biases[G];
  ForwardCell<Op> cell;
  each_step(op, grid, [&](const I& item, int iteration, int length, bool must_load) {
    const int time = Op::DIRECTION ? Op::STEPS - 1 - iteration : iteration;
    const unsigned row = item.sample * Op::STEPS + time, own = item.number * THREADS + threadIdx.x;
    if (must_load) {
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
      cell.h = iteration ? op.carried[2 * own] : 0.0f;
      cell.c = iteration ? op.carried[2 * own + 1] : 0.0f;
    }
    if (time < length) cell.load_gates(op.gates + cell.gates_at(row, item.unit));

    Pack<4> state[I::TILES * ACROSS] = {};
    if (iteration)
      receive(state, iteration - 1, [&](int i) {
        const int k = I::first_of(i / ACROSS) + 4 * member;
        const float* states = item.template exchange_buffer<S * WIDTH>(op, iteration - 1);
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
    if (item.is_in_item)
      store_across_blocks(item.template exchange_buffer<S * WIDTH>(op, iteration) +
                              threadIdx.x / U * WIDTH + item.unit,
                          tagged(cell.h, tag_of(iteration)));
    if (time < length) cell.store(op, row, item.unit);
    else if (item.has_cell) cell.skip(op, row, item.unit);
    if (Op::IS_LAST && iteration == Op::STEPS - 1 && item.has_cell)
      op.y[cell.output_at(row, item.unit)] = cell.h;
    if (grid.blocks < I::COUNT) {
      op.carried[2 * own] = cell.h;
      op.carried[2 * own + 1] = cell.c;
    }
  });
}

// A block multiplies weight [HIDDEN, COLUMNS] by its own dhidden^T [COLUMNS, SAMPLES], which gives
// a partial sum of every unit's dh. Each warp takes every WARPS-th tile of 16 units. Items exchange
// the partial sums as [receiving strip, sending strip, UNITS, SAMPLES], and each adds up those it
// receives at the next iteration.
template <class Op>
void run_cooperative_backward(const Op& op, Grid grid) {
  using I = WorkItem<Op>;
  constexpr int G = Op::GATES, U = I::U, S = I::S, INBOX = I::STRIPS * U * S;
  constexpr int DEEP = I::COLUMNS / 8, ACROSS = S / 8, PITCH = I::COLUMNS + 4;
  const int group = lane() / 4, member = lane() % 4;
  float* partials = shared_memory();         // [THREADS, 4]
  float* gradient = partials + 4 * THREADS;  // [SAMPLES, PITCH]
  unsigned weights[I::TILES][DEEP][4];
  BackwardCell<Op> cell;
  each_step(op, grid, [&](const I& item, int iteration, int length, bool must_load) {
    const int time = Op::DIRECTION ? iteration : Op::STEPS - 1 - iteration;
    const unsigned row = item.sample * Op::STEPS + time, own = item.number * THREADS + threadIdx.x;
    if (must_load) {
#pragma unroll
      for (int i = 0; i < I::TILES * DEEP; ++i)
#pragma unroll
        for (int j = 0; j < 4; ++j)
          weights[i / DEEP][i % DEEP][j] = item.weight(
              op, I::first_of(i / DEEP) + j % 2 * 8 + group, i % DEEP * 8 + j / 2 * 4 + member);
      cell.carried = iteration ? op.carried[own] : 0.0f;
    }
    if (time < length) cell.load(op, row, item.unit, length);

    Pack<4> packs[ceil_div(INBOX, 4 * THREADS)] = {}, total = {};
    if (iteration)
      receive(packs, iteration - 1, [&](int i) {
        const int at = (i * THREADS + threadIdx.x) * 4;
        return Source{item.template exchange_buffer<I::STRIPS * INBOX>(op, iteration - 1) +
                          item.strip * INBOX + at,
                      at < INBOX};
      });
#pragma unroll
    for (const Pack<4>& pack : packs) total = total + pack;
    total.store(partials + 4 * threadIdx.x);
    __syncthreads();

    if (time < length)
      cell.run(sum_of<1, 4 * THREADS / (U * S), U * S>(partials + threadIdx.x % U * S +
                                                       threadIdx.x / U)[0]);
#pragma unroll
    for (int gate = 0; gate < G; ++gate)
      if (item.is_in_item)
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
    float* outbox = item.template exchange_buffer<I::STRIPS * INBOX>(op, iteration) +
                    item.strip * U * S + 2 * member;
#pragma unroll
    for (int i = 0; i < I::TILES * ACROSS * 2; ++i) {
      const int tile = i / (2 * ACROSS), across = i / 2 % ACROSS,
                unit = I::first_of(tile) + i % 2 * 8 + group;
      const float* pair = sums[tile][across] + i % 2 * 2;
      if (unit < I::STRIPS * U)
        store_across_blocks(outbox + unit / U * INBOX + unit % U * S + across * 8,
                            tagged(pair[0], tag_of(iteration)), tagged(pair[1], tag_of(iteration)));
    }
    if (time < length) cell.store(op, row, item.unit);
    else if (item.has_cell) cell.skip(op, row, item.unit);
    if (grid.blocks < I::COUNT) op.carried[own] = cell.carried;
  });
}
