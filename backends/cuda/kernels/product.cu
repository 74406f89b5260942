// The tiled matrix product C [M, N] = A [M, K] @ B [K, N], which linear layers, convolutions and
// stepwise recurrent layers use.
//
// A problem says where the operands lie, and has the epilogue:
//   A_ALONG_DEPTH, B_ALONG_DEPTH   whether neighbours in memory differ in k
//   a(op, m, k), b(op, n, k)       where a value lies
//   prepare(op, m, n)              loads what the epilogue needs, while the sums are made
//   prefetch_weights(op, m, n)     with UPDATES, asks L2 for the same
//   store(op, m, n, pack)          the epilogue; called for FOLD rows in turn after one `prepare`
// With SUMS_COLUMNS, an extra row M of C holds the sums of B's columns: a bias's gradient.
#pragma once
#include "convolution_patch.cu"

// A block takes a [TILE_M, TILE_N] tile of C and one of SPLITS ranges of K (split-K), in STEPS
// steps of TILE_K. Its warps form [WARPS_K, WARPS_N, WARPS_M] and multiply on tensor cores or in
// float32, while asynchronous copies fill a ring of STAGES stages in shared memory AHEAD steps
// early.
//
// The sums then pass through shared memory, so that neighbouring threads store neighbouring packs
// of a row. They go to partials [SPLITS, M + SUMS_COLUMNS, N] if given, or else to the epilogue.
template <template <class> class Kind, class Op>
void multiply(const Op& op, Grid grid) {
  using Problem = Kind<Op>;
  using Sums = WarpAccumulator<Op, Problem::A_ALONG_DEPTH, Problem::B_ALONG_DEPTH>;
  using A = typename Sums::A;
  using B = typename Sums::B;
  constexpr int TILE_M = Op::TILE_M, TILE_N = Op::TILE_N, SPLIT_K = Op::STEPS * Op::TILE_K;
  constexpr int DOWN = ceil_div(Op::M, TILE_M), ACROSS = ceil_div(Op::N, TILE_N);
  constexpr int AHEAD = Op::STAGES == Op::STEPS ? Op::STAGES : Op::STAGES - 1;
  constexpr int V = Op::C_VECTOR, FOLD = Op::has_partials ? 1 : Op::FOLD;
  constexpr int PACKS = TILE_M / FOLD * TILE_N / V, LINE = 16;
  constexpr int GROUPS = ceil_div(PACKS, 4 * THREADS), GROUP = ceil_div(PACKS, GROUPS * THREADS);
  constexpr int STAGE_SIZE = B::SIZE + (Op::USES_PATCH ? 0 : A::SIZE);
  float *shared = shared_memory(), *column_sums = shared + Op::WARPS_K * TILE_M * Sums::PITCH;

  for (unsigned item = grid.block; item < DOWN * ACROSS * Op::SPLITS; item += grid.blocks) {
    const unsigned left = item % ACROSS * TILE_N, top = item / ACROSS % DOWN * TILE_M;
    const unsigned split = item / (ACROSS * DOWN);
    const auto has_row = [&](unsigned m) { return is_below<Op::M, TILE_M>(top + m); };
    const auto has_column = [&](unsigned n) { return is_below<Op::N, TILE_N>(left + n); };
    const auto stage = [&](unsigned step) { return shared + step % Op::STAGES * STAGE_SIZE; };
    const auto fetch = [&](int step) {
      const unsigned k_start = split * SPLIT_K + step * Op::TILE_K;
      const auto has_depth = [&](unsigned k) { return is_below<Op::K, SPLIT_K>(k_start + k); };
      if (step < Op::STEPS) {
        if constexpr (!Op::USES_PATCH)
          A::fill(stage(step) + B::SIZE, [&](unsigned m, unsigned k) {
            return Problem::a(op, top + m, k_start + k).only_if(has_row(m) && has_depth(k));
          });
        B::fill(stage(step), [&](unsigned n, unsigned k) {
          return Problem::b(op, left + n, k_start + k).only_if(has_column(n) && has_depth(k));
        });
      }
      end_copy_group();
    };

    // This thread's results, a GROUP at a time: calls body(problem, m, n) within the tile.
    Problem problems[GROUP] = {}, last_row = {};
    const auto each_result = [&](int group, auto body) {
#pragma unroll
      for (int i = 0; i < GROUP; ++i) {
        const unsigned pack = (group * GROUP + i) * THREADS + threadIdx.x;
        const unsigned m = pack / (TILE_N / V) * FOLD, n = pack % (TILE_N / V) * V;
        if (is_below<PACKS, GROUP * THREADS>(pack) && has_row(m) && has_column(n))
          body(problems[i], m, n);
      }
    };
    const auto prepare = [&](Problem& problem, unsigned m, unsigned n) {
      if constexpr (!Op::has_partials) problem.prepare(op, top + m, left + n);
    };
    const auto store = [&](Problem& problem, unsigned m, unsigned n, Pack<V> total) {
      if constexpr (Op::has_partials)
        total.store(op.partials + (size_t(split) * (Op::M + Op::SUMS_COLUMNS) + top + m) * Op::N +
                    left + n);
      else problem.store(op, top + m, left + n, total);
    };

    Sums sums;
    Patch<Op, Problem, Sums::DOWN> patch;
    if constexpr (Op::USES_PATCH) patch.begin(op, shared + Op::STAGES * STAGE_SIZE, top, sums.row);
    float column_sum = 0.0f;
    const bool sums_columns = Op::SUMS_COLUMNS && top == 0;
    const bool has_last_row =
        sums_columns && threadIdx.x * V < TILE_N && has_column(threadIdx.x * V);
#pragma unroll 1
    for (int step = 0; step < AHEAD; ++step) fetch(step);
    if (GROUPS == 1) each_result(0, prepare);
    if constexpr (GROUPS > 1 && Op::UPDATES)  // too much for registers, so it waits in the cache
      for (unsigned at = threadIdx.x * LINE; at < TILE_M * TILE_N; at += THREADS * LINE)
        if (has_row(at / TILE_N) && has_column(at % TILE_N))
          Problem::prefetch_weights(op, top + at / TILE_N, left + at % TILE_N);
    if (GROUPS == 1 && has_last_row) prepare(last_row, Op::M, threadIdx.x * V);
#pragma unroll 1
    for (int step = 0; step < Op::STEPS; ++step) {
      await_copies<AHEAD - 1>();
      __syncthreads();
      if constexpr (AHEAD < Op::STEPS) fetch(step + AHEAD);
      else end_copy_group();
      const float* b = stage(step);
      const unsigned k_start = step * Op::TILE_K + sums.warp_k * Sums::DEPTH;
      if constexpr (Op::USES_PATCH)
        sums.add_in_tf32([&](int k, auto& a) { patch.read(k_start + k, a); }, b);
      else sums.add(b + B::SIZE, b);
      if (sums_columns)
#pragma unroll
        for (int k = 0; k < Op::TILE_K; k += THREADS / TILE_N)
          column_sum += b[B::at(threadIdx.x % TILE_N, k + threadIdx.x / TILE_N)];
    }
    __syncthreads();
    sums.store_to_shared(shared);
    if (sums_columns) column_sums[threadIdx.x] = column_sum;
    __syncthreads();

#pragma unroll 1
    for (int group = 0; group < GROUPS; ++group) {
      if (GROUPS > 1) each_result(group, prepare);
      each_result(group, [&](Problem& problem, unsigned m, unsigned n) {
#pragma unroll
        for (int i = 0; i < FOLD; ++i)
          store(problem, m + i, n,
                sum_of<V, Op::WARPS_K, TILE_M * Sums::PITCH>(shared + (m + i) * Sums::PITCH + n));
      });
    }
    if (has_last_row) {
      const unsigned n = threadIdx.x * V;
      if (GROUPS > 1) prepare(last_row, Op::M, n);
      store(last_row, Op::M, n, sum_of<V, THREADS / TILE_N, TILE_N>(column_sums + n));
    }
    __syncthreads();
  }
}

// Adds up the splits of ROWS rows, from `top` on. LANES_PER_SUM neighbouring lanes take one pack of
// C: each adds every LANES_PER_SUM-th split, they combine by shuffles, and the first stores.
template <class Problem, unsigned ROWS, class Op>
void add_some_splits(const Op& op, Grid grid, unsigned top) {
  constexpr unsigned V = Op::C_VECTOR, ACROSS = Op::N / V, PACKS = ROWS / Op::FOLD * ACROSS;
  constexpr size_t SPLIT_SIZE = size_t(Op::M + Op::SUMS_COLUMNS) * Op::N;
  grid.each_by_warp(ceil_div(PACKS, WARP / Op::LANES_PER_SUM), [&](unsigned warp) {
    const unsigned pack = warp * (WARP / Op::LANES_PER_SUM) + lane() / Op::LANES_PER_SUM,
                   sum_lane = lane() % Op::LANES_PER_SUM;
    const unsigned m = top + min(pack, PACKS - 1) / ACROSS * Op::FOLD, n = pack % ACROSS * V;
    const bool stores = pack < PACKS && sum_lane == 0;
    Problem problem = {};
    if (stores) problem.prepare(op, m, n);
#pragma unroll 1
    for (int i = 0; i < Op::FOLD; ++i) {
      const float* first = op.partials + sum_lane * SPLIT_SIZE + ((m + i) * Op::N + n);
      Pack<V> total = {};
#pragma unroll 16
      for (int split = 0; split < Op::SPLITS; split += Op::LANES_PER_SUM)
        if (is_below<Op::SPLITS, Op::LANES_PER_SUM>(split + sum_lane))
          total = total + Pack<V>::load(first + split * SPLIT_SIZE);
      total = Pack<V>::of([&](int v) { return warp_sum<Op::LANES_PER_SUM>(total[v]); });
      if (stores) problem.store(op, m + i, n, total);
    }
  });
}

// The reduction of split-K: sums partials [SPLITS, M + SUMS_COLUMNS, N] in a fixed order and runs
// the epilogue. With BY_ROWS a block takes a row, so that it can be chained with other kernels that
// do. Otherwise the packs of C are dealt out over the whole grid.
template <template <class> class Kind, class Op>
void add_splits(const Op& op, Grid grid) {
  if constexpr (Op::BY_ROWS)
    for (unsigned row = grid.block; row < Op::M; row += grid.blocks)
      add_some_splits<Kind<Op>, 1>(op, Grid{0, 1}, row);
  else add_some_splits<Kind<Op>, Op::M + Op::SUMS_COLUMNS>(op, grid, 0);
}
