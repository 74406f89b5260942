// Persistent kernels for recurrent layers whose weights fit one block, which takes a sample through
// all its steps. rnn_cells.cu gives the layouts.
//
// A step's time is the latency from one barrier to the next. So the weights stay in registers,
// LANES lanes of a warp divide each unit's sums and combine them by shuffles, and a step's inputs
// are copied to shared memory PREFETCH_STEPS steps at a time, ahead of their use.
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

// A thread's unit, and its part of that unit's sums. A warp's lanes form [LANES, UNITS_PER_WARP].
// Threads past the last unit repeat it, and write nothing.
template <class Op>
struct ThreadRole {
  static constexpr int UNITS_PER_WARP = WARP / Op::LANES;
  const int place = threadIdx.x / WARP * UNITS_PER_WARP + lane() % UNITS_PER_WARP,
            part = lane() / UNITS_PER_WARP;
  const int unit = min(place, Op::HIDDEN - 1);
  const bool works =
      Op::HIDDEN > (WARPS - 1) * UNITS_PER_WARP || threadIdx.x / WARP* UNITS_PER_WARP < Op::HIDDEN;
  const bool writes = place < Op::HIDDEN && part == 0;
  // Within a step all of a unit's lanes store the same values, since a branch would take longer.
  const bool stores = Op::HIDDEN % UNITS_PER_WARP == 0 || place < Op::HIDDEN;

  static float unit_sum(float value) {
#pragma unroll
    for (int step = UNITS_PER_WARP; step < WARP; step *= 2)
      value += __shfl_xor_sync(~0u, value, step);
    return value;
  }
};

// The loop over one sample's steps. Shared memory has two vectors of PADDED floats, which the steps
// read and write in turn, and then a double buffer [2, PREFETCH_STEPS, RECORD] of the steps'
// inputs.
template <class Op, int PADDED, int RECORD, bool DESCENDS>
struct SequenceLoop {
  float* vectors;
  int sample, length;

  unsigned row(int iteration) const {
    return sample * Op::STEPS + (DESCENDS ? length - 1 - iteration : iteration);
  }
  float* record(unsigned iteration) const {
    return vectors + 2 * PADDED + iteration % (2 * Op::PREFETCH_STEPS) * RECORD;
  }

  // For PREFETCH_STEPS iterations from `first` on, copies WIDTH values to OFFSET in each record.
  // The source's rows lie STRIDE apart.
  template <int OFFSET, int WIDTH, int STRIDE = WIDTH>
  void fetch(const float* source, int first) const {
    constexpr unsigned V = Op::VECTOR, ACROSS = WIDTH / V;
    for (unsigned i = threadIdx.x; i < min(Op::PREFETCH_STEPS, length - first) * ACROSS;
         i += THREADS) {
      const unsigned iteration = first + i / ACROSS, at = i % ACROSS * V;
      start_copy<V>(record(iteration) + OFFSET + at, source + (row(iteration) * STRIDE + at), true);
    }
  }

  // Calls prefetch_steps(first iteration), and step(iteration, record, vector, next vector).
  template <class Fetch, class Step>
  void run(bool works, Fetch prefetch_steps, Step step) const {
    for (int i = threadIdx.x; i < 2 * PADDED; i += THREADS) vectors[i] = 0.0f;
    if (length) prefetch_steps(0);
    for (int first = 0; first < length; first += Op::PREFETCH_STEPS) {
      end_copy_group();
      await_copies<0>();
      __syncthreads();
      if (first + Op::PREFETCH_STEPS < length) prefetch_steps(first + Op::PREFETCH_STEPS);
      const float* given = record(first);
#pragma unroll 1
      for (unsigned iteration = first; iteration < min(first + Op::PREFETCH_STEPS, length);
           ++iteration, given += RECORD) {
        if (works)
          step(iteration, given, vectors + iteration % 2 * PADDED,
               vectors + ~iteration % 2 * PADDED);
        __syncthreads();
      }
    }
  }
};

// A block takes a sample. A thread sums all the gates of its unit over every LANES-th pack of the
// state, which is in shared memory. After the shuffles each of the unit's lanes runs the cell.
template <class Op>
void run_sequences(const Op& op, Grid grid) {
  constexpr int H = Op::HIDDEN, G = Op::GATES;
  using Own = Weights<G, H, Op::LANES, Op::KEPT>;
  const ThreadRole<Op> role;
  const Own weights(shared_memory(), role.part,
                    [&](int gate, int k) { return op.weight[(k * G + gate) * H + role.unit]; });
  float biases[G];
#pragma unroll
  for (int gate = 0; gate < G; ++gate)
    biases[gate] = role.part ? 0.0f : op.bias[gate * H + role.unit];

  for (int sample = grid.block; sample < Op::BATCH; sample += grid.blocks) {
    const SequenceLoop<Op, Own::PADDED, G * H, Op::DIRECTION == 1> loop{
        shared_memory() + Own::SPILLED, sample, op.lengths[sample]};
    ForwardCell<Op> cell;
    loop.run(
        role.works, [&](int first) { loop.template fetch<0, G * H>(op.gates, first); },
        [&](int iteration, const float* record, const float* state, float* next) {
          float sums[G];
#pragma unroll
          for (int gate = 0; gate < G; ++gate) sums[gate] = biases[gate];
          weights.add_products(state, sums);
          cell.load_gates(record + role.unit);
#pragma unroll
          for (int gate = 0; gate < G; ++gate) sums[gate] = role.unit_sum(sums[gate]);
          cell.run(sums);
          if (role.stores) {
            next[role.unit] = cell.h;
            cell.store(op, loop.row(iteration), role.unit);
          }
        });
    if (!role.writes) continue;
    if (Op::IS_LAST) op.y[cell.output_at(sample * Op::STEPS, role.unit)] = cell.h;
    for (int step = loop.length; step < Op::STEPS; ++step)
      cell.skip(op, sample * Op::STEPS + step, role.unit);
  }
}

// A block takes a sample through its steps in reverse. Shared memory holds dhidden [GATES * HIDDEN]
// of the last iteration, and dh = weight @ dhidden. Four neighbouring lanes work on their four
// units together, so that each reads a quarter as much of dhidden: a thread's sum i is for the unit
// of lane ^ i. A record is a step's gates, memory, previous state and dy.
template <class Op>
void run_sequences_backward(const Op& op, Grid grid) {
  constexpr int H = Op::HIDDEN, G = Op::GATES;
  constexpr int MEMORY = G * H, PREVIOUS = MEMORY + Op::has_memory * H,
                DY = PREVIOUS + Op::IS_GRU * H;
  using Own = Weights<4, G * H, 4 * Op::LANES, Op::KEPT>;
  const ThreadRole<Op> role;
  const Own weights(shared_memory(), 4 * role.part + lane() % 4, [&](int i, int k) {
    return op.weight[min(role.place ^ i, H - 1) * G * H + k];
  });

  for (int sample = grid.block; sample < Op::BATCH; sample += grid.blocks) {
    const SequenceLoop<Op, Own::PADDED, DY + H, Op::DIRECTION == 0> loop{
        shared_memory() + Own::SPILLED, sample, op.lengths[sample]};
    BackwardCell<Op> cell;
    cell.dy = Op::IS_LAST ? op.dy[cell.output_at(sample * Op::STEPS, role.unit)] : 0.0f;
    loop.run(
        role.works,
        [&](int first) {
          loop.template fetch<0, G * H>(op.gates, first);
          if (Op::has_memory) loop.template fetch<MEMORY, H>(op.memory, first);
          if (Op::IS_GRU) loop.template fetch<PREVIOUS, H>(op.previous, first);
          if (!Op::IS_LAST)
            loop.template fetch<DY, H, Op::DIRECTIONS * H>(op.dy + Op::DIRECTION * H, first);
        },
        [&](int iteration, const float* record, const float* gradient, float* next) {
          float sums[4] = {};
          weights.add_products(gradient, sums);
          record += role.unit;
          cell.load_gates(record);
          if (Op::has_memory) cell.memory = record[MEMORY];
          if (Op::IS_GRU) cell.previous = record[PREVIOUS];
          if (!Op::IS_LAST) cell.dy = record[DY];
#pragma unroll
          for (int i = 1; i < 4; ++i) sums[i] = __shfl_xor_sync(~0u, sums[i], i);
          cell.run(role.unit_sum((sums[0] + sums[1]) + (sums[2] + sums[3])));
          cell.dy = 0.0f;
          if (role.stores) {
            cell.store_gates(next + role.unit, cell.dhidden);
            cell.store(op, loop.row(iteration), role.unit);
          }
        });
    for (int step = loop.length; role.writes && step < Op::STEPS; ++step)
      cell.skip(op, sample * Op::STEPS + step, role.unit);
  }
}
