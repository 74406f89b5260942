// The large matrix product C = A @ B, from 16-bit operands (halves) and with float32 sums.
//
// Every layer is a convolution here; a linear one has a single tap. An image's channels are padded
// with zeros to whole chunks: CHANNELS to CHANNEL_PITCH, and OUTPUTS to OUTPUT_PITCH. A is [ROWS,
// DEPTH] with that padding, and C is [M, N] without it. The operands' struct says:
//   A_ALONG_DEPTH, B_ALONG_DEPTH   whether neighbours in memory differ in k
//   a(m, k), b(n, k)               the Chunk that starts at that value
//   row(m)                         the row of C that row m of A makes, or NO_ROW
// The epilogue is that of a problem in product.cu.
#pragma once
#include "convolution.cu"
#include "half_tiles.cu"

constexpr unsigned NO_ROW = ~0u;

// Value `depth` (a tap, then a channel) of the window at `corner` of an image. The offset is a term
// of the corner plus one of the depth, so that the one which stays leaves the loop over the steps.
template <class Axes, unsigned PITCH>
Chunk window_chunk(Place corner, unsigned depth) {
  using W = Window<Axes>;
  const Place tap = W::tap(depth / PITCH);
  const int z = input_position<typename W::Z>(corner.z, 0), dz = tap.z * W::Z::DILATION;
  const int y = input_position<typename W::Y>(corner.y, 0), dy = tap.y * W::Y::DILATION;
  const int x = input_position<typename W::X>(corner.x, 0), dx = tap.x * W::X::DILATION;
  const unsigned start = W::input_number(corner.row, z, y, x) * PITCH;
  return {start + (W::input_number(0, dz, dy, dx) * PITCH + depth % PITCH),
          is_inside<typename W::Z>(z + dz) && is_inside<typename W::Y>(y + dy) &&
              is_inside<typename W::X>(x + dx)};
}

// The weight's row for a tap and a padded channel, or NO_ROW.
template <class Op>
unsigned weight_row(unsigned padded) {
  if (Op::CHANNELS == Op::CHANNEL_PITCH) return padded;
  const unsigned channel = padded % Op::CHANNEL_PITCH;
  return channel < Op::CHANNELS ? padded / Op::CHANNEL_PITCH * Op::CHANNELS + channel : NO_ROW;
}

// y = im2col(x) @ weight. With FOLD, the rows are in the order of the pooling's windows.
template <class Op>
struct OutputOperands {
  static constexpr bool A_ALONG_DEPTH = true, B_ALONG_DEPTH = false;

  static Place corner(unsigned m) {
    if constexpr (Op::FOLD > 1) return PooledOutput<Op>::corner(m);
    else return Window<Op>::output(m);
  }
  static Chunk a(unsigned m, unsigned k) {
    return window_chunk<Op, Op::CHANNEL_PITCH>(corner(m), k);
  }
  static Chunk b(unsigned n, unsigned k) {
    const unsigned row = weight_row<Op>(k);
    return {row * Op::OUTPUT_PITCH + n, Op::CHANNELS == Op::CHANNEL_PITCH || row != NO_ROW};
  }
  static unsigned row(unsigned m) { return m; }
};

// dx for one phase: the input positions that leave the same remainder under the stride. The same
// taps reach all of them, so they are a convolution of dy with those taps, whose axes are Phase.
template <class Op>
struct InputGradientOperands {
  static constexpr bool A_ALONG_DEPTH = true, B_ALONG_DEPTH = true;
  using Phase = typename Op::Phase;
  using Z = typename Phase::Z;
  using Y = typename Phase::Y;
  using X = typename Phase::X;

  static Chunk a(unsigned m, unsigned k) {
    return window_chunk<Phase, Op::OUTPUT_PITCH>(Window<Phase>::output(m), k);
  }
  static Chunk b(unsigned n, unsigned k) {
    const Place own = Window<Phase>::tap(k / Op::OUTPUT_PITCH);
    const unsigned tap = Window<Op>::tap_number(Z::FIRST_TAP + own.z * Z::TAP_STEP,
                                                Y::FIRST_TAP + own.y * Y::TAP_STEP,
                                                X::FIRST_TAP + own.x * X::TAP_STEP);
    return {(tap * Op::CHANNELS + n) * Op::OUTPUT_PITCH + k % Op::OUTPUT_PITCH, true};
  }
  static unsigned row(unsigned m) {
    if (Op::ROWS == Op::M) return m;
    const Place at = Window<Phase>::output(m);
    return Window<Op>::input_number(at.row, at.z * Op::Z::STRIDE + Z::REMAINDER,
                                    at.y * Op::Y::STRIDE + Y::REMAINDER,
                                    at.x * Op::X::STRIDE + X::REMAINDER);
  }
};

// dweight = im2col(x)^T @ dy.
template <class Op>
struct WeightGradientOperands {
  static constexpr bool A_ALONG_DEPTH = false, B_ALONG_DEPTH = false;

  static Chunk a(unsigned m, unsigned k) {
    return window_chunk<Op, Op::CHANNEL_PITCH>(Window<Op>::output(k), m);
  }
  static Chunk b(unsigned n, unsigned k) { return {k * Op::OUTPUT_PITCH + n, true}; }
  static unsigned row(unsigned m) { return weight_row<Op>(m); }
};

// The sums of B's columns, which are a bias's gradient. A thread adds up the chunks that it copied.
template <class Op, class B>
struct ColumnSums {
  float sums[B::ROUNDS / 2][CHUNK] = {};

  void add(const char* tile) {
#pragma unroll
    for (int round = 0; round < B::ROUNDS; ++round) {
      const auto chunk = *reinterpret_cast<const Halves<CHUNK>*>(tile + B::own_chunk(round));
#pragma unroll
      for (int i = 0; i < CHUNK; ++i)
        sums[round / 2][i] += widened<Op::IS_BFLOAT16>(chunk.pairs[i / 2], i % 2);
    }
  }

  // Stores the sums to shared memory as [32, TILE_N].
  void store_to_shared(float* shared) const {
    float* first = shared + threadIdx.x / 8 * Op::TILE_N + threadIdx.x % 8 * CHUNK;
#pragma unroll
    for (int i = 0; i < B::ROUNDS / 2 * CHUNK; ++i)
      first[i / CHUNK * 64 + i % CHUNK] = sums[i / CHUNK][i % CHUNK];
  }
};

// Takes a tile's sums from shared memory to the epilogue, or to partials [SPLITS, M + SUMS_COLUMNS,
// N] if given. Neighbouring threads take neighbouring packs of a row, GROUP rows at a time.
template <class Operands, class Problem, class Op>
struct TileResults {
  static constexpr int V = Op::C_VECTOR, FOLD = Op::has_partials ? 1 : Op::FOLD;
  static constexpr int ACROSS = Op::TILE_N / V, DOWN = THREADS / ACROSS * FOLD;
  static constexpr int ROUNDS = ceil_div(Op::TILE_M, DOWN), GROUP = constant_min(ROUNDS, 4);

  const Op& op;
  unsigned top, left, split;
  const unsigned n = threadIdx.x % ACROSS * V;

  void store(Problem& problem, unsigned row, Pack<V> total, float a_unit, float b_unit) const {
    total = total.of([&](int i) { return total[i] * a_unit * b_unit; });
    if constexpr (Op::has_partials)
      total.store(op.partials + (size_t(split) * (Op::M + Op::SUMS_COLUMNS) + row) * Op::N + left +
                  n);
    else problem.store(op, row, left + n, total);
  }

  void store_tile(const float* shared, int pitch, float a_unit, float b_unit) const {
    if (!is_below<Op::N, Op::TILE_N>(left + n)) return;
#pragma unroll 1
    for (int first = 0; first < ROUNDS; first += GROUP) {
      Problem problems[GROUP] = {};
      const auto each_row = [&](auto body) {
#pragma unroll
        for (int i = 0; i < GROUP; ++i) {
          const unsigned m = (first + i) * DOWN + threadIdx.x / ACROSS * FOLD;
          const unsigned row = Operands::row(top + m);
          if (is_below<Op::TILE_M, DOWN>(m) && is_below<Op::ROWS, Op::TILE_M>(top + m) &&
              (Op::ROWS <= Op::M || row != NO_ROW))
            body(problems[i], m, row);
        }
      };
      each_row([&](Problem& problem, unsigned m, unsigned row) {
        if constexpr (!Op::has_partials) problem.prepare(op, row, left + n);
      });
      each_row([&](Problem& problem, unsigned m, unsigned row) {
#pragma unroll
        for (int i = 0; i < FOLD; ++i)
          store(problem, row + i, Pack<V>::load(shared + (m + i) * pitch + n), a_unit, b_unit);
      });
    }
  }

  void store_column_sums(const float* shared, float b_unit) const {
    if (threadIdx.x >= ACROSS || left + n >= Op::N) return;
    Problem problem = {};
    if constexpr (!Op::has_partials) problem.prepare(op, Op::M, left + n);
    store(problem, Op::M, sum_of<V, 32, Op::TILE_N>(shared + n), 1.0f, b_unit);
  }
};

// Where a tile lies, as y and x. In a wide product, the numbers run down bands of 8 rows, so that
// the blocks that run together share columns of B in L2.
template <int DOWN, int ACROSS>
Place tile_place(unsigned number) {
  constexpr unsigned BAND = ACROSS > 16 ? 8 : 1;
  const unsigned first = number / (BAND * ACROSS) * BAND, within = number % (BAND * ACROSS);
  const unsigned height = DOWN % BAND ? min(BAND, DOWN - first) : BAND;
  return {0, 0, int(first + within % height), int(within / height)};
}

// A block takes a [TILE_M, TILE_N] tile of C and one of SPLITS ranges of the depth, in STEPS steps.
// Asynchronous copies fill a ring of STAGES stages AHEAD steps early. Any stage beyond those and
// the step's own lets a step's product run on into the next step.
//
// Values past an end are zero. An operand with a unit holds multiples of it.
template <template <class> class OperandsOf, template <class> class ProblemOf, class Op>
void multiply_halves(const Op& op, Grid grid) {
  using Operands = OperandsOf<Op>;
  using Sums = HalfAccumulator<Op, Operands::A_ALONG_DEPTH, Operands::B_ALONG_DEPTH>;
  using A = typename Sums::A;
  using B = typename Sums::B;
  constexpr int DOWN = ceil_div(Op::ROWS, Op::TILE_M), ACROSS = ceil_div(Op::N, Op::TILE_N);
  constexpr int SPLIT_DEPTH = Op::STEPS * STEP_DEPTH, PITCH = Op::TILE_N + 8;
  char* shared = shared_bytes();
  float* results = reinterpret_cast<float*>(shared);
  const unsigned ring = shared_address(shared);

  for (unsigned item = grid.block; item < DOWN * ACROSS * Op::SPLITS; item += grid.blocks) {
    const Place place = tile_place<DOWN, ACROSS>(item % (DOWN * ACROSS));
    const unsigned left = place.x * Op::TILE_N, top = place.y * Op::TILE_M;
    const unsigned split = item / (ACROSS * DOWN);
    const auto stage = [](unsigned step) { return step % Op::STAGES * (A::BYTES + B::BYTES); };
    const auto fetch = [&](int step) {
      const unsigned start = split * SPLIT_DEPTH + step * STEP_DEPTH;
      if constexpr (Op::DEPTH > 0)
        if (step < Op::STEPS) {
          const auto only_if = [&](Chunk chunk, bool exists, unsigned k) {
            chunk.is_real &= exists && is_below<Op::DEPTH, SPLIT_DEPTH>(start + k);
            return chunk;
          };
          const unsigned b_tile = ring + stage(step), a_tile = b_tile + B::BYTES;
          B::fill(b_tile, op.b, [&](unsigned n, unsigned k) {
            const bool exists = is_below<Op::N, Op::TILE_N>(left + n);
            return only_if(Operands::b(left + n, start + k), exists, k);
          });
          A::fill(a_tile, op.a, [&](unsigned m, unsigned k) {
            const bool exists = is_below<Op::ROWS, Op::TILE_M>(top + m);
            return only_if(Operands::a(top + m, start + k), exists, k);
          });
        }
      end_copy_group();
    };

    Sums sums;
    ColumnSums<Op, B> column_sums;
    const bool sums_columns = Op::SUMS_COLUMNS && top == 0;
#pragma unroll
    for (int step = 0; step < Op::AHEAD; ++step) fetch(step);
    const float a_unit = Op::has_a_unit ? op.a_unit[0] : 1.0f;
    const float b_unit = Op::has_b_unit ? op.b_unit[0] : 1.0f;
#pragma unroll 1
    for (int step = 0; step < Op::STEPS; ++step) {
      await_copies<Op::AHEAD - 1>();
      if constexpr (Op::USES_WARPGROUPS) publish_to_warpgroups();
      __syncthreads();
      sums.add(ring + stage(step) + B::BYTES, ring + stage(step));
      fetch(step + Op::AHEAD);
      if (sums_columns) column_sums.add(shared + stage(step));
      sums.template await<Op::STAGES - 1 - Op::AHEAD>();
    }
    sums.template await<0>();
    __syncthreads();
    sums.each_pair(
        [&](unsigned m, unsigned n, Pack<2> pair) { pair.store(results + m * PITCH + n); });
    if (sums_columns) column_sums.store_to_shared(results + Op::TILE_M * PITCH);
    __syncthreads();

    const TileResults<Operands, ProblemOf<Op>, Op> tile{op, top, left, split};
    tile.store_tile(results, PITCH, a_unit, b_unit);
    if (sums_columns) tile.store_column_sums(results + Op::TILE_M * PITCH, b_unit);
    __syncthreads();
  }
}
