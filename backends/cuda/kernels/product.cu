// The matrix product under every linear, convolution and wide recurrent kernel.
//
// A problem says where its operands lie and what becomes of the result:
//   A_ALONG_DEPTH, B_ALONG_DEPTH   whether neighbours in memory differ in k
//   a(op, m, k), b(op, n, k)       where a value lies
//   prepare(op, m, n)              loads what the store will need, while the sums are made
//   store(op, m, n, pack)
// A block copies a few steps of depth ahead into shared memory while its warps multiply, on
// tensor cores or in plain float32. The results pass through shared memory too, so that stores
// are whole rows whichever thread summed them.
#pragma once
#include "common.cu"

// An operand's value. Unless it is real it counts as zero, and its address is never read.
struct Source {
  const float* address;
  bool is_real = true;

  Source only_if(bool condition) const { return {address, is_real && condition}; }
};

// As a last row of A, these make the product's last row the column sums: the bias's gradient.
__device__ const Pack<4> BIAS_ROW = {{1.0f, 0.0f, 0.0f, 0.0f}};

// One step of an operand in shared memory. The pitches keep a fragment's reads in distinct banks.
template <int EXTENT, int DEPTH, bool ALONG_DEPTH, int VECTOR>
struct Tile {
  static constexpr int PITCH = ALONG_DEPTH ? DEPTH + 4 : EXTENT + 8;
  static constexpr int SIZE = (ALONG_DEPTH ? EXTENT : DEPTH) * PITCH;

  static int at(int i, int k) { return ALONG_DEPTH ? i * PITCH + k : k * PITCH + i; }

  template <class Locate>
  static void fill(float* tile, Locate locate) {
    constexpr int RUN = (ALONG_DEPTH ? DEPTH : EXTENT) / VECTOR, PACKS = EXTENT * DEPTH / VECTOR;
    const unsigned inner = threadIdx.x % RUN * VECTOR;
#pragma unroll
    for (int first = 0; first < PACKS; first += THREADS) {
      if (PACKS % THREADS && first + threadIdx.x >= PACKS) break;
      const unsigned outer = first / RUN + threadIdx.x / RUN;
      const unsigned i = ALONG_DEPTH ? outer : inner, k = ALONG_DEPTH ? inner : outer;
      const Source source = locate(i, k);
      start_copy<VECTOR>(tile + at(i, k), source.address, source.is_real);
    }
  }
};

// A warp's sums, as [16, 8] fragments. A lane has rows lane / 4 and that + 8 of each, and
// columns 2 (lane % 4) and that + 1.
template <class Op, class A, class B>
struct WarpSums {
  static constexpr int DOWN = Op::TILE_M / Op::WARPS_M / 16, ACROSS = Op::TILE_N / Op::WARPS_N / 8;
  static constexpr int DEPTH = Op::TILE_K / Op::WARPS_K, PITCH = Op::TILE_N + 8;

  float sums[DOWN][ACROSS][4] = {};
  const int warp = threadIdx.x / WARP, group = lane() / 4, member = lane() % 4;
  const int row = warp % Op::WARPS_M * DOWN * 16 + group;
  const int column = warp / Op::WARPS_M % Op::WARPS_N * ACROSS * 8;
  const int layer = warp / (Op::WARPS_M * Op::WARPS_N);

  void add(const float* a, const float* b) {
#pragma unroll
    for (int k = 0; k < DEPTH; k += Op::USES_TF32 ? 8 : 1) {
      if constexpr (Op::USES_TF32) add_eight_in_tf32(a, b, layer * DEPTH + k + member);
      else add_one(a, b, layer * DEPTH + k);
    }
  }

  void add_eight_in_tf32(const float* a, const float* b, int k) {
    unsigned left[DOWN][4], right[2];
#pragma unroll
    for (int i = 0; i < DOWN * 4; ++i)
      left[i / 4][i % 4] = to_tf32(a[A::at(row + i / 4 * 16 + i % 2 * 8, k + i % 4 / 2 * 4)]);
#pragma unroll
    for (int j = 0; j < ACROSS; ++j) {
      right[0] = to_tf32(b[B::at(column + j * 8 + group, k)]);
      right[1] = to_tf32(b[B::at(column + j * 8 + group, k + 4)]);
#pragma unroll
      for (int i = 0; i < DOWN; ++i) multiply_tf32(sums[i][j], left[i], right);
    }
  }

  void add_one(const float* a, const float* b, int k) {
#pragma unroll
    for (int i = 0; i < DOWN * 2; ++i) {
      const float left = a[A::at(row + i * 8, k)];
#pragma unroll
      for (int j = 0; j < ACROSS * 2; ++j)
        sums[i / 2][j / 2][i % 2 * 2 + j % 2] +=
            left * b[B::at(column + j / 2 * 8 + member * 2 + j % 2, k)];
    }
  }

  // To [WARPS_K, TILE_M, PITCH].
  void spill(float* shared) const {
#pragma unroll
    for (int i = 0; i < DOWN * 2; ++i)
#pragma unroll
      for (int j = 0; j < ACROSS; ++j)
        Pack<2>{{sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]}}.store(
            shared + (layer * Op::TILE_M + row + i * 8) * PITCH + column + j * 8 + member * 2);
  }
};

template <template <class> class Kind, class Op>
void multiply(const Op& op, Grid grid) {
  using Problem = Kind<Op>;
  using A = Tile<Op::TILE_M, Op::TILE_K, Problem::A_ALONG_DEPTH, Op::A_VECTOR>;
  using B = Tile<Op::TILE_N, Op::TILE_K, Problem::B_ALONG_DEPTH, Op::B_VECTOR>;
  using Sums = WarpSums<Op, A, B>;
  constexpr int DOWN = ceil_div(Op::M, Op::TILE_M), ACROSS = ceil_div(Op::N, Op::TILE_N);
  constexpr int AHEAD = Op::STAGES == Op::STEPS ? Op::STAGES : Op::STAGES - 1;
  constexpr int V = Op::C_VECTOR, PACKS = Op::TILE_M * Op::TILE_N / V;
  constexpr int GROUPS = ceil_div(PACKS, 4 * THREADS), GROUP = ceil_div(PACKS, GROUPS * THREADS);
  float* shared = shared_memory();

  for (unsigned item = grid.block; item < DOWN * ACROSS * Op::SPLITS; item += grid.blocks) {
    const unsigned left = item % ACROSS * Op::TILE_N, top = item / ACROSS % DOWN * Op::TILE_M;
    const unsigned split = item / (ACROSS * DOWN);
    const auto slot = [&](int step) { return shared + step % Op::STAGES * (A::SIZE + B::SIZE); };
    const auto fetch = [&](int step) {
      const unsigned front = (split * Op::STEPS + step) * Op::TILE_K;
      if (step < Op::STEPS) {
        A::fill(slot(step), [&](unsigned m, unsigned k) {
          return Problem::a(op, top + m, front + k).only_if(top + m < Op::M && front + k < Op::K);
        });
        B::fill(slot(step) + A::SIZE, [&](unsigned n, unsigned k) {
          return Problem::b(op, left + n, front + k).only_if(left + n < Op::N && front + k < Op::K);
        });
      }
      end_copy_group();
    };

    // This thread's results, a GROUP at a time: calls body(problem, m, n) within the tile.
    Problem problems[GROUP] = {};
    const auto each_result = [&](int group, auto body) {
#pragma unroll
      for (int i = 0; i < GROUP; ++i) {
        const unsigned pack = (group * GROUP + i) * THREADS + threadIdx.x;
        const unsigned m = pack / (Op::TILE_N / V), n = pack % (Op::TILE_N / V) * V;
        if (pack < PACKS && top + m < Op::M && left + n < Op::N) body(problems[i], m, n);
      }
    };
    const auto prepare = [&](Problem& problem, unsigned m, unsigned n) {
      if constexpr (!Op::has_partials) problem.prepare(op, top + m, left + n);
    };

    Sums sums;
#pragma unroll 1
    for (int step = 0; step < AHEAD; ++step) fetch(step);
    if (GROUPS == 1) each_result(0, prepare);
#pragma unroll 1
    for (int step = 0; step < Op::STEPS; ++step) {
      await_copies<AHEAD - 1>();
      __syncthreads();
      if constexpr (AHEAD < Op::STEPS) fetch(step + AHEAD);
      else end_copy_group();
      sums.add(slot(step), slot(step) + A::SIZE);
    }
    __syncthreads();
    sums.spill(shared);
    __syncthreads();

#pragma unroll 1
    for (int group = 0; group < GROUPS; ++group) {
      if (GROUPS > 1) each_result(group, prepare);
      each_result(group, [&](Problem& problem, unsigned m, unsigned n) {
        auto total = Pack<V>::load(shared + m * Sums::PITCH + n);
#pragma unroll
        for (int layer = 1; layer < Op::WARPS_K; ++layer)
          total = total + Pack<V>::load(shared + (layer * Op::TILE_M + m) * Sums::PITCH + n);
        if constexpr (Op::has_partials)
          total.store(op.partials + (size_t(split) * Op::M + top + m) * Op::N + left + n);
        else
          problem.store(op, top + m, left + n, total);
      });
    }
    __syncthreads();
  }
}

// Adds up the splits of results `start` to `start + COUNT`. SHARERS neighbours share each sum.
template <class Problem, unsigned COUNT, class Op>
void add_some_splits(const Op& op, Grid grid, unsigned start) {
  constexpr int V = Op::C_VECTOR;
  grid.each_by_warp(ceil_div(COUNT / V, WARP / Op::SHARERS), [&](unsigned warp) {
    const unsigned at = start + (warp * (WARP / Op::SHARERS) + lane() / Op::SHARERS) * V;
    const bool exists = at < start + COUNT, stores = exists && lane() % Op::SHARERS == 0;
    Problem problem = {};
    if (stores) problem.prepare(op, at / Op::N, at % Op::N);
    Pack<V> total = {};
#pragma unroll 8
    for (int first = 0; first < Op::SPLITS; first += Op::SHARERS) {
      const int split = first + lane() % Op::SHARERS;
      if (exists && split < Op::SPLITS)
        total = total + Pack<V>::load(op.partials + size_t(split) * Op::M * Op::N + at);
    }
    total = Pack<V>::of([&](int i) { return warp_sum<Op::SHARERS>(total[i]); });
    if (stores) problem.store(op, at / Op::N, at % Op::N, total);
  });
}

template <template <class> class Kind, class Op>
void add_splits(const Op& op, Grid grid) {
  if constexpr (Op::BY_ROWS)
    for (unsigned row = grid.block; row < Op::M; row += grid.blocks)
      add_some_splits<Kind<Op>, Op::N>(op, Grid{0, 1}, row * Op::N);
  else
    add_some_splits<Kind<Op>, unsigned(Op::M) * Op::N>(op, grid, 0);
}
