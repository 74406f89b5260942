// Persistent kernels for a large batch of a narrow recurrent layer, on tensor cores in bfloat16. A
// block takes a group of 8 samples through all their steps. Each warp keeps the weights of 16 units
// in registers, and the warps exchange a step's vectors through shared memory. rnn_cells.cu gives
// the layouts.
#pragma once
#include "rnn_cells.cu"

constexpr int GROUP_SAMPLES = 8;
constexpr int STEPS_AHEAD = 4;  // that L2 is asked for a step's inputs

// A thread's cells are two neighbouring units of two neighbouring samples. Rows g and g + 8 of a
// fragment stand for units 2 g and 2 g + 1, so a fragment's value 2 i + j is unit i of sample j.
template <class Op>
struct CellSquare {
  const int in_group = lane() % 4 * 2, first_sample;
  int lengths[2], longest;

  CellSquare(const Op& op, int group) : first_sample(group * GROUP_SAMPLES + in_group) {
#pragma unroll
    for (int j = 0; j < 2; ++j)
      lengths[j] = first_sample + j < Op::BATCH ? op.lengths[first_sample + j] : 0;
    longest = max(lengths[0], lengths[1]);
#pragma unroll
    for (int step = 1; step < 4; step *= 2)
      longest = max(longest, __shfl_xor_sync(~0u, longest, step));
  }

  static int own_unit() { return threadIdx.x / WARP * 16 + lane() / 4 * 2; }

  // A cell that does not exist loads the values of the last one, and stores nothing.
  bool exists(int j) const { return own_unit() < Op::HIDDEN && first_sample + j < Op::BATCH; }
  bool is_real(int j, int time) const { return exists(j) && unsigned(time) < lengths[j]; }
  unsigned row(int j, int time) const {
    return min(first_sample + j, Op::BATCH - 1) * Op::STEPS + time;
  }
};

// The warp's 16 units of ROWS matrices with this DEPTH, and the group's vectors that they multiply.
// The depth is permuted within each 32, so that a lane's part of two fragments is one chunk.
template <int ROWS, int DEPTH>
struct GroupProduct {
  static constexpr int TILES = 2 * ceil_div(DEPTH, 32);
  // A pitch of half the banks, and a skew, keep reads and writes free of conflicts.
  static constexpr int PITCH = 64 * ceil_div(DEPTH, 64) + 32, SIZE = GROUP_SAMPLES * PITCH + 64;
  unsigned fragments[TILES][ROWS][4];

  // read(row, which of the thread's two units, k) gives a weight.
  template <class Read>
  explicit GroupProduct(Read read) {
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile)
#pragma unroll
      for (int i = 0; i < 4 * ROWS; ++i) {
        const int k = tile / 2 * 32 + lane() % 4 * 8 + tile % 2 * 4 + i % 4 / 2 * 2;
        fragments[tile][i / 4][i % 4] =
            k < DEPTH ? rounded_pair<true>(read(i / 4, i % 2, k), read(i / 4, i % 2, k + 1)) : 0;
      }
  }

  // A sample's vector at an iteration. The iterations use two buffers in turn.
  static Half<true>* vector(int iteration, int in_group) {
    const int start = iteration % 2 * SIZE + in_group * PITCH + in_group / 2 * 16;
    return reinterpret_cast<Half<true>*>(shared_memory()) + start;
  }

  static void clear() {
    __syncthreads();
    for (int i = threadIdx.x; i < SIZE; i += THREADS) shared_memory()[i] = 0.0f;
    __syncthreads();
  }

  // With more COUNT than ROWS, the tiles take turns among the sums, which shortens their chains.
  template <int COUNT>
  void add_products(int iteration, float (&sums)[COUNT][4]) const {
    const auto* chunks = reinterpret_cast<const Halves<8>*>(vector(iteration, lane() / 4));
#pragma unroll
    for (int pair = 0; pair < TILES / 2; ++pair) {
      const Halves<8> chunk = chunks[4 * pair + lane() % 4];
#pragma unroll
      for (int i = 0; i < 2 * ROWS; ++i) {
        const int half = i / ROWS, tile = 2 * pair + half;
        multiply_in_warp<true>(sums[(tile * ROWS + i % ROWS) % COUNT], fragments[tile][i % ROWS],
                               chunk.pairs[2 * half], chunk.pairs[2 * half + 1]);
      }
    }
  }
};

// A block takes a group through the steps of its longest sample. A sample's vector is its state h,
// and a thread runs the four cells of its CellSquare on h @ weight.
template <class Op>
void run_groups(const Op& op, Grid grid) {
  using Cell = ForwardCell<Op>;
  constexpr int H = Op::HIDDEN, G = Op::GATES, WAY = Op::DIRECTION ? -1 : 1;
  const int unit = min(CellSquare<Op>::own_unit(), H - 2);
  const GroupProduct<G, H> product(
      [&](int gate, int i, int k) { return op.weight[(k * G + gate) * H + unit + i]; });
  Pack<2> biases[G];
#pragma unroll
  for (int gate = 0; gate < G; ++gate) biases[gate] = Pack<2>::load(op.bias + gate * H + unit);

  for (int group = grid.block; group < ceil_div(Op::BATCH, GROUP_SAMPLES); group += grid.blocks) {
    const CellSquare<Op> own(op, group);
    Cell cells[2][2];  // by sample, then unit
    product.clear();
#pragma unroll 1
    for (int iteration = 0; iteration < own.longest; ++iteration) {
      const int time = Op::DIRECTION ? own.longest - 1 - iteration : iteration;
      Pack<2> given[2][G];
#pragma unroll
      for (int i = 0; i < 2 * G; ++i) {
        const int j = i / G;
        const auto* gate = op.gates + Cell::gates_at(own.row(j, time), i % G * H + unit);
        given[j][i % G] = Pack<2>::load(gate);
        if (own.is_real(j, time + WAY * STEPS_AHEAD))
          prefetch_to_l2(gate + WAY * STEPS_AHEAD * G * H);
      }
      float sums[G][4];
#pragma unroll
      for (int i = 0; i < 4 * G; ++i) sums[i / 4][i % 4] = biases[i / 4][i % 4 / 2];
      product.add_products(iteration, sums);
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        if (!own.is_real(j, time)) continue;
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          float hidden[G];
#pragma unroll
          for (int gate = 0; gate < G; ++gate) {
            cells[j][i].gates[gate] = given[j][gate][i];
            hidden[gate] = sums[gate][2 * i + j];
          }
          cells[j][i].run(hidden);
        }
        Pack<2>{{cells[j][0].h, cells[j][1].h}}.store(
            product.vector(iteration + 1, own.in_group + j) + unit);
        Cell::store_all(op, own.row(j, time), unit, cells[j]);
      }
      __syncthreads();
    }
#pragma unroll
    for (int cell = 0; cell < 4; ++cell) {
      const int j = cell / 2, i = cell % 2;
      if (!own.exists(j)) continue;
      if (Op::IS_LAST) op.y[Cell::output_at(own.row(j, 0), unit + i)] = cells[j][i].h;
      for (int time = own.lengths[j]; time < Op::STEPS; ++time)
        Cell::skip(op, own.row(j, time), unit + i);
    }
  }
}

// The steps in reverse. A sample's vector is dhidden of the last iteration, and dh = weight @ that.
template <class Op>
void run_groups_backward(const Op& op, Grid grid) {
  using Cell = BackwardCell<Op>;
  constexpr int H = Op::HIDDEN, G = Op::GATES, WAY = Op::DIRECTION ? 1 : -1;
  const int unit = min(CellSquare<Op>::own_unit(), H - 2);
  const GroupProduct<1, G * H> product(
      [&](int, int i, int k) { return op.weight[(unit + i) * G * H + k]; });

  for (int group = grid.block; group < ceil_div(Op::BATCH, GROUP_SAMPLES); group += grid.blocks) {
    const CellSquare<Op> own(op, group);
    Cell cells[2][2];  // by sample, then unit
    product.clear();
#pragma unroll 1
    for (int iteration = 0; iteration < own.longest; ++iteration) {
      const int time = Op::DIRECTION ? iteration : own.longest - 1 - iteration;
      Pack<2> gates[2][G], previous[2] = {}, memory[2] = {}, dy[2];
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const unsigned row = own.row(j, time);
        const auto load = [&](const auto* value, int row_size) {
          if (row_size && own.is_real(j, time + WAY * STEPS_AHEAD))
            prefetch_to_l2(value + WAY * STEPS_AHEAD * row_size);
          return Pack<2>::load(value);
        };
#pragma unroll
        for (int gate = 0; gate < G; ++gate)
          gates[j][gate] = load(op.gates + Cell::gates_at(row, gate * H + unit), G * H);
        if (Op::IS_GRU) previous[j] = load(op.previous + (row * H + unit), H);
        if (Op::has_memory) memory[j] = load(op.memory + (row * H + unit), H);
        dy[j] = load(op.dy + Cell::output_at(row, unit), Op::IS_LAST ? 0 : Op::DIRECTIONS * H);
      }
      float sums[4][4] = {};
      product.add_products(iteration, sums);
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        if (!own.is_real(j, time)) continue;
        const bool is_output = !Op::IS_LAST || time == (Op::DIRECTION ? 0 : own.lengths[j] - 1);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          Cell& cell = cells[j][i];
#pragma unroll
          for (int gate = 0; gate < G; ++gate) cell.gates[gate] = gates[j][gate][i];
          cell.previous = previous[j][i];
          cell.memory = memory[j][i];
          cell.dy = is_output ? dy[j][i] : 0.0f;
          const int at = 2 * i + j;
          cell.run((sums[0][at] + sums[1][at]) + (sums[2][at] + sums[3][at]));
        }
#pragma unroll
        for (int gate = 0; gate < G; ++gate)
          Pack<2>{{cells[j][0].dhidden[gate], cells[j][1].dhidden[gate]}}.store(
              product.vector(iteration + 1, own.in_group + j) + gate * H + unit);
        Cell::store_all(op, own.row(j, time), unit, cells[j]);
      }
      __syncthreads();
    }
#pragma unroll
    for (int cell = 0; cell < 4; ++cell)
      for (int time = own.lengths[cell / 2]; own.exists(cell / 2) && time < Op::STEPS; ++time)
        Cell::skip(op, own.row(cell / 2, time), unit + cell % 2);
  }
}
