// Recurrent layers whose weights fit one block, which takes a sample through all its steps.
//
// A step is as short as the chain from one barrier to the next. So the weights stay in registers,
// LANES lanes of a warp share each unit's sums and meet by shuffles, and what a step reads from
// memory was copied to shared memory a CHUNK of steps before.
#pragma once
#include "rnn_cells.cu"

// A thread's part of ROWS rows of a matrix: of their DEPTH values, every SLICES-th pack. KEPT packs
// of each row are in registers, and the others in shared memory.
template <int ROWS, int DEPTH, int SLICES, int KEPT>
struct Weights {
  static constexpr int PACKS = ceil_div(DEPTH, 4 * SLICES), PADDED = 4 * SLICES * PACKS;
  static constexpr int SPILLED = (PACKS - KEPT) * ROWS * 4 * THREADS;
  Pack<4> kept[KEPT][ROWS];
  float* spilled;
  int slice;

  // read(row, k) gives a weight.
  template <class Read>
  Weights(float* shared, int slice, Read read) : spilled(shared + 4 * threadIdx.x), slice(slice) {
#pragma unroll
    for (int pack = 0; pack < PACKS; ++pack)
#pragma unroll
      for (int row = 0; row < ROWS; ++row) {
        const int first = (pack * SLICES + slice) * 4;
        const auto values = Pack<4>::of([&](int i) {
          return (pack + 1) * SLICES * 4 <= DEPTH || first + i < DEPTH ? read(row, first + i)
                                                                       : 0.0f;
        });
        if (pack < KEPT) kept[pack][row] = values;
        else values.store(spilled + ((pack - KEPT) * ROWS + row) * 4 * THREADS);
      }
  }

  // `vector` is in shared memory, with zeros up to PADDED.
  void add_products(const float* vector, float (&sums)[ROWS]) const {
#pragma unroll
    for (int pack = 0; pack < PACKS; ++pack) {
      const auto values = Pack<4>::load(vector + (pack * SLICES + slice) * 4);
      Pack<4> rows[ROWS];
#pragma unroll
      for (int row = 0; row < ROWS; ++row)
        rows[row] = pack < KEPT
                        ? kept[pack][row]
                        : Pack<4>::load(spilled + ((pack - KEPT) * ROWS + row) * 4 * THREADS);
#pragma unroll
      for (int i = 0; i < 4 * ROWS; ++i)
        if (pack * SLICES * 4 + i / ROWS < DEPTH)
          sums[i % ROWS] += rows[i % ROWS][i / ROWS] * values[i / ROWS];
    }
  }
};

// A thread's place. Those past the last unit repeat it, and write nothing.
template <class Op>
struct Seat {
  static constexpr int APART = WARP / Op::LANES;  // the lanes of one unit
  const int place = threadIdx.x / WARP * APART + lane() % APART, part = lane() / APART;
  const int unit = min(place, Op::HIDDEN - 1);
  const bool works = Op::HIDDEN > (WARPS - 1) * APART || threadIdx.x / WARP* APART < Op::HIDDEN;
  const bool writes = place < Op::HIDDEN && part == 0;
  // Within a step all of a unit's lanes store the same values, since a branch would take longer.
  const bool stores = Op::HIDDEN % APART == 0 || place < Op::HIDDEN;

  static float unit_sum(float value) {
#pragma unroll
    for (int step = APART; step < WARP; step *= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
  }
};

// A sample's way through its steps. Shared memory has two vectors of PADDED floats, which the steps
// read and write in turn, and two chunks of records of RECORD floats, one for each step.
template <class Op, int PADDED, int RECORD, bool DESCENDS>
struct Walk {
  float* vectors;
  int sample, length;

  unsigned row(int tick) const {
    return sample * Op::STEPS + (DESCENDS ? length - 1 - tick : tick);
  }
  float* record(unsigned tick) const {
    return vectors + 2 * PADDED + tick % (2 * Op::CHUNK) * RECORD;
  }

  // Copies WIDTH values of each row of a chunk, which lie STRIDE apart, to OFFSET in its records.
  template <int OFFSET, int WIDTH, int STRIDE = WIDTH>
  void fetch(const float* source, int first) const {
    constexpr unsigned V = Op::VECTOR, ACROSS = WIDTH / V;
    for (unsigned i = threadIdx.x; i < min(Op::CHUNK, length - first) * ACROSS; i += THREADS) {
      const unsigned tick = first + i / ACROSS, at = i % ACROSS * V;
      start_copy<V>(record(tick) + OFFSET + at, source + (row(tick) * STRIDE + at), true);
    }
  }

  // Calls fetch_chunk(first tick), and step(tick, record, vector, next vector).
  template <class Fetch, class Step>
  void run(bool works, Fetch fetch_chunk, Step step) const {
    for (int i = threadIdx.x; i < 2 * PADDED; i += THREADS) vectors[i] = 0.0f;
    if (length) fetch_chunk(0);
    for (int first = 0; first < length; first += Op::CHUNK) {
      end_copy_group();
      await_copies<0>();
      __syncthreads();
      if (first + Op::CHUNK < length) fetch_chunk(first + Op::CHUNK);
      const float* given = record(first);
#pragma unroll 1
      for (unsigned tick = first; tick < min(first + Op::CHUNK, length); ++tick, given += RECORD) {
        if (works) step(tick, given, vectors + tick % 2 * PADDED, vectors + ~tick % 2 * PADDED);
        __syncthreads();
      }
    }
  }
};

// A thread sums all the gates of its unit over a part of the state.
template <class Op>
void run_sequences(const Op& op, Grid grid) {
  constexpr int H = Op::HIDDEN, G = Op::GATES;
  using Own = Weights<G, H, Op::LANES, Op::KEPT>;
  const Seat<Op> seat;
  const Own weights(shared_memory(), seat.part,
                    [&](int gate, int k) { return op.weight[(k * G + gate) * H + seat.unit]; });
  float biases[G];
#pragma unroll
  for (int gate = 0; gate < G; ++gate)
    biases[gate] = seat.part ? 0.0f : op.bias[gate * H + seat.unit];

  for (int sample = grid.block; sample < Op::BATCH; sample += grid.blocks) {
    const Walk<Op, Own::PADDED, G * H, Op::DIRECTION == 1> walk{shared_memory() + Own::SPILLED,
                                                                sample, op.lengths[sample]};
    ForwardCell<Op> cell;
    walk.run(
        seat.works, [&](int first) { walk.template fetch<0, G * H>(op.gates, first); },
        [&](int tick, const float* record, const float* state, float* next) {
          float sums[G];
#pragma unroll
          for (int gate = 0; gate < G; ++gate) sums[gate] = biases[gate];
          weights.add_products(state, sums);
          cell.load_gates(record + seat.unit);
#pragma unroll
          for (int gate = 0; gate < G; ++gate) sums[gate] = seat.unit_sum(sums[gate]);
          cell.run(sums);
          if (seat.stores) next[seat.unit] = cell.h, cell.store(op, walk.row(tick), seat.unit);
        });
    if (!seat.writes) continue;
    if (Op::IS_LAST) op.y[cell.output_at(sample * Op::STEPS, seat.unit)] = cell.h;
    for (int step = walk.length; step < Op::STEPS; ++step)
      cell.skip(op, sample * Op::STEPS + step, seat.unit);
  }
}

// Four neighbours share their four units, so that each reads a quarter as much of the gradient.
// A thread's row i is that of lane ^ i.
template <class Op>
void run_sequences_backward(const Op& op, Grid grid) {
  constexpr int H = Op::HIDDEN, G = Op::GATES;
  constexpr int MEMORY = G * H, PREVIOUS = MEMORY + Op::has_memory * H,
                DY = PREVIOUS + Op::IS_GRU * H;
  using Own = Weights<4, G * H, 4 * Op::LANES, Op::KEPT>;
  const Seat<Op> seat;
  const Own weights(shared_memory(), 4 * seat.part + lane() % 4, [&](int i, int k) {
    return op.weight[min(seat.place ^ i, H - 1) * G * H + k];
  });

  for (int sample = grid.block; sample < Op::BATCH; sample += grid.blocks) {
    const Walk<Op, Own::PADDED, DY + H, Op::DIRECTION == 0> walk{shared_memory() + Own::SPILLED,
                                                                 sample, op.lengths[sample]};
    BackwardCell<Op> cell;
    cell.dy = Op::IS_LAST ? op.dy[cell.output_at(sample * Op::STEPS, seat.unit)] : 0.0f;
    walk.run(
        seat.works,
        [&](int first) {
          walk.template fetch<0, G * H>(op.gates, first);
          if (Op::has_memory) walk.template fetch<MEMORY, H>(op.memory, first);
          if (Op::IS_GRU) walk.template fetch<PREVIOUS, H>(op.previous, first);
          if (!Op::IS_LAST)
            walk.template fetch<DY, H, Op::DIRECTIONS * H>(op.dy + Op::DIRECTION * H, first);
        },
        [&](int tick, const float* record, const float* gradient, float* next) {
          float sums[4] = {};
          weights.add_products(gradient, sums);
          record += seat.unit;
          cell.load_gates(record);
          if (Op::has_memory) cell.memory = record[MEMORY];
          if (Op::IS_GRU) cell.previous = record[PREVIOUS];
          if (!Op::IS_LAST) cell.dy = record[DY];
#pragma unroll
          for (int i = 1; i < 4; ++i) sums[i] = __shfl_xor_sync(~0u, sums[i], i);
          cell.run(seat.unit_sum((sums[0] + sums[1]) + (sums[2] + sums[3])));
          cell.dy = 0.0f;
          if (seat.stores)
            cell.store_gates(next + seat.unit, cell.dhidden),
                cell.store(op, walk.row(tick), seat.unit);
        });
    for (int step = walk.length; seat.writes && step < Op::STEPS; ++step)
      cell.skip(op, sample * Op::STEPS + step, seat.unit);
  }
}
