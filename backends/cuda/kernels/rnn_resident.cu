// The steps of rnn_stepwise.cu in one cooperative launch, from 16-bit operands. The weight is
// divided among the blocks, and stays in their shared memory.
#pragma once
#include "half_tiles.cu"
#include "rnn_stepwise.cu"

// A barrier across the grid. `arrivals` starts at zero and only grows.
struct GridBarrier {
  int* arrivals;
  int blocks, awaited = 0;

  void wait() {
    awaited += blocks;
    __syncthreads();
    if (threadIdx.x == 0) announce_arrival(arrivals);
    if (threadIdx.x < WARP)
      while (any_lane_waits(count_arrivals(arrivals) < awaited)) {}
    __syncthreads();
  }
};

// Makes partials [SPLITS, BATCH, ROWS] = state [BATCH, DEPTH] @ the weight, or backward its
// transpose. An item is TILE_M of the ROWS, TILE_N samples and one split of the depth, which takes
// DEPTH_STEPS. Each of those has a stage of its own in shared memory, so all copies start at once.
template <bool IS_BACKWARD, class Op>
void multiply_state(Grid grid, const Op& op) {
  using Sums = HalfAccumulator<Op, IS_BACKWARD, true>;
  using A = typename Sums::A;
  using B = typename Sums::B;
  constexpr int WIDTH = Op::GATES * Op::HIDDEN;
  constexpr int ROWS = IS_BACKWARD ? Op::HIDDEN : WIDTH, DEPTH = IS_BACKWARD ? WIDTH : Op::HIDDEN;
  constexpr int DOWN = ceil_div(ROWS, Op::TILE_M), ACROSS = ceil_div(Op::BATCH, Op::TILE_N);
  constexpr int ITEMS = DOWN * ACROSS * Op::SPLITS, SPLIT_DEPTH = Op::DEPTH_STEPS * STEP_DEPTH;
  const bool holds_weights = op.iteration > 1 && grid.blocks >= ITEMS;
  const unsigned first_stage = shared_address(shared_bytes());
  const auto stage = [&](int step) { return first_stage + step * (A::BYTES + B::BYTES); };

  for (unsigned item = grid.block; item < ITEMS; item += grid.blocks) {
    const unsigned top = item % DOWN * Op::TILE_M, left = item / DOWN % ACROSS * Op::TILE_N;
    const unsigned split = item / (DOWN * ACROSS);
    const auto has_row = [&](unsigned m) { return is_below<ROWS, Op::TILE_M>(top + m); };
    const auto has_sample = [&](unsigned n) { return is_below<Op::BATCH, Op::TILE_N>(left + n); };
#pragma unroll
    for (int step = 0; step < Op::DEPTH_STEPS; ++step) {
      const unsigned start = split * SPLIT_DEPTH + step * STEP_DEPTH;
      const auto has_depth = [&](unsigned k) { return is_below<DEPTH, SPLIT_DEPTH>(start + k); };
      if (!holds_weights)
        A::fill(stage(step) + B::BYTES, op.halves, [&](unsigned m, unsigned k) {
          const unsigned at =
              IS_BACKWARD ? (top + m) * WIDTH + start + k : (start + k) * WIDTH + top + m;
          return Chunk{at, has_row(m) && has_depth(k)};
        });
      B::fill(stage(step), op.state, [&](unsigned n, unsigned k) {
        return Chunk{(left + n) * DEPTH + start + k, has_sample(n) && has_depth(k)};
      });
      end_copy_group();
    }
    const float unit = Op::has_unit ? op.unit[0] : 1.0f;
    Sums sums;
#pragma unroll
    for (int step = 0; step < Op::DEPTH_STEPS; ++step) {
      await_copies<Op::DEPTH_STEPS - 1>();
      if constexpr (Op::USES_WARPGROUPS) publish_to_warpgroups();
      __syncthreads();
      sums.add(stage(step) + B::BYTES, stage(step));
      end_copy_group();  // an empty one, so that the same wait lets the next step through
    }
    sums.template await<0>();
    sums.each_pair([&](unsigned m, unsigned n, Pack<2> pair) {
#pragma unroll
      for (int i = 0; i < 2; ++i)
        if (has_row(m) && has_sample(n + i))
          op.partials[(split * Op::BATCH + left + n + i) * ROWS + top + m] = pair[i] * unit;
    });
    if (grid.blocks < ITEMS) __syncthreads();
  }
}

// Calls run_cells() for each iteration, with the product between them.
template <bool IS_BACKWARD, class Op, class Cells>
void alternate(Op op, Grid grid, Cells run_cells) {
  GridBarrier barrier{reinterpret_cast<int*>(op.arrivals), grid.blocks};
#pragma unroll 1
  for (op.iteration = 0; op.iteration < Op::STEPS; ++op.iteration) {
    if (op.iteration > 0) {
      barrier.wait();
      multiply_state<IS_BACKWARD>(grid, op);
      barrier.wait();
    }
    run_cells(op);
  }
}

// All blocks take turns between their items of the product and their packs of the cells.
template <class Op>
void run_resident(const Op& op, Grid grid) {
  alternate<false>(op, grid, [&](const Op& step) { run_step(step, grid); });
}

// The same turns, through the steps in reverse.
template <class Op>
void run_resident_backward(const Op& op, Grid grid) {
  alternate<true>(op, grid, [&](const Op& step) { run_step_backward(step, grid); });
}
