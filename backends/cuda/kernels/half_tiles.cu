// One step of a product of halves inside a block: its operands in shared memory, and its sums.
#pragma once
#include "common.cu"

constexpr int STEP_DEPTH = 64;
constexpr int CHUNK = 8;  // halves, which move in one instruction

// Where a chunk of an operand starts. Unless it is real, its values are zero and are never read.
struct Chunk {
  unsigned offset;
  bool is_real;
};

// [EXTENT, STEP_DEPTH] halves of an operand, as panels of 64 along the extent. A panel has 64 lines
// of 128 bytes, and each line holds neighbours in global memory: along the depth or the extent.
// Chunk c of line r lies at place c ^ r % 8, which keeps the reads of eight lines in distinct
// banks.
template <int EXTENT, bool ALONG_DEPTH>
struct HalfTile {
  static constexpr int LINE_BYTES = 128, PANEL_BYTES = 64 * LINE_BYTES;
  static constexpr int BYTES = EXTENT * LINE_BYTES, ROUNDS = EXTENT / 32;

  static unsigned at(unsigned line, unsigned chunk) {
    return line * LINE_BYTES + (chunk ^ line % 8) * 16;
  }

  // The block copies 32 lines in each round. This is where a thread's chunk goes.
  static unsigned own_chunk(int round) {
    return at(threadIdx.x / 8, threadIdx.x % 8) + round * 32 * LINE_BYTES;
  }

  // Starts the block's copies. locate(i, k) gives the Chunk that starts at that value.
  template <class Number, class Locate>
  static void fill(unsigned tile, const Number* source, Locate locate) {
    const unsigned line = threadIdx.x / 8, within = threadIdx.x % 8 * CHUNK;
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
      const Chunk chunk = ALONG_DEPTH ? locate(round * 32 + line, within)
                                      : locate(round / 2 * 64 + within, round % 2 * 32 + line);
      start_chunk_copy(tile + own_chunk(round), source + chunk.offset, chunk.is_real);
    }
  }

  // Describes 16 of the depth from `k` on to a warpgroup. The fields are the start, the distance
  // between panels, that between groups of eight lines, and the 128-byte swizzle.
  static unsigned long long descriptor(unsigned panel, int k) {
    const unsigned start = (panel + k * (ALONG_DEPTH ? 2 : LINE_BYTES)) / 16 % (1 << 14);
    constexpr unsigned long long PANELS = ALONG_DEPTH ? 1 : PANEL_BYTES / 16;
    return start | PANELS << 16 | 8ull * LINE_BYTES / 16 << 32 | 1ull << 62;
  }

  // Loads a warp's fragments of the 16 by 16 values from (i, k) on, in the order of an `a`.
  static void read(unsigned tile, unsigned i, unsigned k, unsigned (&pairs)[4]) {
    i += lane() / 8 % 2 * 8;
    k += lane() / 16 * 8;
    const unsigned row = ALONG_DEPTH ? at(i + lane() % 8, k / CHUNK)
                                     : at(i / 64 * 64 + k + lane() % 8, i % 64 / CHUNK);
    load_half_matrices<!ALONG_DEPTH>(pairs, tile + row);
  }
};

// A block's sums [TILE_M, TILE_N]. A warp has 16 rows, in all their columns.
template <class Op, bool A_ALONG_DEPTH, bool B_ALONG_DEPTH>
struct HalfAccumulator {
  static_assert(Op::TILE_M == 16 * WARPS);
  using A = HalfTile<Op::TILE_M, A_ALONG_DEPTH>;
  using B = HalfTile<Op::TILE_N, B_ALONG_DEPTH>;

  float sums[Op::TILE_N / 2] = {};

  static unsigned first_row() { return threadIdx.x / WARP * 16; }

  // Adds one step's product. With warpgroups it only starts, and `await` ends it.
  void add(unsigned a, unsigned b) {
    if constexpr (Op::USES_WARPGROUPS) begin_warpgroup_products();
#pragma unroll
    for (int k = 0; k < STEP_DEPTH; k += 16)
      if constexpr (Op::USES_WARPGROUPS) {
        const unsigned panel = a + first_row() / 64 * A::PANEL_BYTES;
        multiply_in_warpgroup<Op::IS_BFLOAT16, A_ALONG_DEPTH, B_ALONG_DEPTH>(
            sums, A::descriptor(panel, k), B::descriptor(b, k));
      } else {
        unsigned left[4], right[4];
        A::read(a, first_row(), k, left);
#pragma unroll
        for (int n = 0; n < Op::TILE_N; n += 16) {
          B::read(b, n, k, right);
          multiply_in_warp<Op::IS_BFLOAT16>(sums + n / 2, left, right[0], right[2]);
          multiply_in_warp<Op::IS_BFLOAT16>(sums + n / 2 + 4, left, right[1], right[3]);
        }
      }
    if constexpr (Op::USES_WARPGROUPS) end_warpgroup_products();
  }

  template <int PENDING>
  void await() {
    if constexpr (Op::USES_WARPGROUPS) await_warpgroup_products<PENDING>();
  }

  // Calls body(row, column, two neighbouring sums) for this thread's finished sums.
  template <class Body>
  void each_pair(Body body) {
#pragma unroll
    for (int i = 0; i < Op::TILE_N / 2; i += 2) {
      pin(sums[i]);
      pin(sums[i + 1]);
      body(first_row() + i / 2 % 2 * 8 + lane() / 4, i / 4 * 8 + lane() % 4 * 2,
           Pack<2>{{sums[i], sums[i + 1]}});
    }
  }
};
