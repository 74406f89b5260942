// One step of a matrix product inside a block: its operands in shared memory, and a warp's sums.
#pragma once
#include "common.cu"

// Loads the fragments of two bands of 8 rows by 8 values from shared memory. Each lane passes the
// address of row lane % 16, value lane / 16 * 4. Of each band it gets row lane / 4, values lane % 4
// and lane % 4 + 4.
inline void read_two_bands(const float* row, unsigned (*values)[2]) {
  float four[4];
  load_matrices(four, row);
#pragma unroll
  for (int i = 0; i < 4; ++i) values[i % 2][i / 2] = to_tf32(four[i]);
}

// [EXTENT, DEPTH] values of an operand, lying as they do in global memory. Each warp reads BANDS
// bands of 8 along the extent. The pitches keep those reads in distinct banks.
template <int EXTENT, int DEPTH, bool ALONG_DEPTH, int VECTOR, int BANDS>
struct Tile {
  static constexpr int PITCH = ALONG_DEPTH ? DEPTH + 4 : EXTENT + 8;
  static constexpr int SIZE = (ALONG_DEPTH ? EXTENT : DEPTH) * PITCH;
  // This many bands are interleaved, so that one vector load serves them all.
  static constexpr int INTERLEAVED = ALONG_DEPTH ? 1 : BANDS % 4 ? 2 : 4;

  static int at(int i, int k) { return ALONG_DEPTH ? i * PITCH + k : k * PITCH + i; }

  // The offset along the extent of a band's i-th row, from the warp's first row.
  static int place(int band, int i) {
    return (band / INTERLEAVED * 8 + i) * INTERLEAVED + band % INTERLEAVED;
  }

  // Starts the block's copies, a pack for each thread in turn. locate(i, k) gives a Source.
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

  // Loads fragments: of each band, row lane / 4 at depths lane % 4 and lane % 4 + 4.
  static void read(const float* corner, unsigned (&values)[BANDS][2]) {
    if constexpr (ALONG_DEPTH) {
#pragma unroll
      for (int band = 0; band < BANDS; band += 2)
        read_two_bands(corner + at(band * 8 + lane() % 16, lane() / 16 * 4), values + band);
    } else {
#pragma unroll
      for (int band = 0; band < BANDS; band += INTERLEAVED)
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const auto pack =
              Pack<INTERLEAVED>::load(corner + at(place(band, lane() / 4), lane() % 4 + 4 * half));
#pragma unroll
          for (int i = 0; i < INTERLEAVED; ++i) values[band + i][half] = to_tf32(pack[i]);
        }
    }
  }
};

// A warp's accumulator fragments, for DOWN bands of A by ACROSS bands of B. A lane has row lane / 4
// of each band of A, and columns 2 (lane % 4) and the next of each band of B. Each step's depth is
// divided among WARPS_K warps, whose sums are added at the end.
template <class Op, bool A_ALONG_DEPTH, bool B_ALONG_DEPTH>
struct WarpAccumulator {
  static constexpr int DOWN = Op::TILE_M / Op::WARPS_M / 8, ACROSS = Op::TILE_N / Op::WARPS_N / 8;
  static constexpr int DEPTH = Op::TILE_K / Op::WARPS_K,
                       PITCH = Op::TILE_N + (B_ALONG_DEPTH ? 8 : 4);
  using A = Tile<Op::TILE_M, Op::TILE_K, A_ALONG_DEPTH, Op::A_VECTOR, DOWN>;
  using B = Tile<Op::TILE_N, Op::TILE_K, B_ALONG_DEPTH, Op::B_VECTOR, ACROSS>;

  float sums[DOWN / 2][ACROSS][4] = {};
  const int warp = threadIdx.x / WARP, group = lane() / 4, pair = lane() % 4 * 2;
  const int row = warp % Op::WARPS_M * DOWN * 8;
  const int column = warp / Op::WARPS_M % Op::WARPS_N * ACROSS * 8;
  const int warp_k = warp / (Op::WARPS_M * Op::WARPS_N);

  float& sum(int down, int across, int second) {
    return sums[down / 2][across][down % 2 * 2 + second];
  }

  void add(const float* a, const float* b) {
    a += A::at(row, warp_k * DEPTH);
    if constexpr (Op::USES_TF32) {
      add_in_tf32([&](int k, auto& left) { A::read(a + A::at(0, k), left); }, b);
    } else {
#pragma unroll 8
      for (int k = 0; k < DEPTH; ++k)
        add_one(a + A::at(0, k), b + B::at(column, warp_k * DEPTH + k));
    }
  }

  // read_a(k, values) takes k from this warp's first depth.
  template <class Read>
  void add_in_tf32(Read read_a, const float* b) {
#pragma unroll
    for (int k = 0; k < DEPTH; k += 8) {
      unsigned left[DOWN][2], right[ACROSS][2];
      read_a(k, left);
      B::read(b + B::at(column, warp_k * DEPTH + k), right);
      add_eight(left, right);
    }
  }

  void add_eight(const unsigned (&left)[DOWN][2], const unsigned (&right)[ACROSS][2]) {
#pragma unroll
    for (int i = 0; i < DOWN; i += 2) {
      const unsigned rows[4] = {left[i][0], left[i + 1][0], left[i][1], left[i + 1][1]};
#pragma unroll
      for (int j = 0; j < ACROSS; ++j) multiply_tf32(sums[i / 2][j], rows, right[j]);
    }
  }

  void add_one(const float* a, const float* b) {
#pragma unroll
    for (int i = 0; i < DOWN; ++i) {
      const float left = a[A::at(A::place(i, group), 0)];
#pragma unroll
      for (int j = 0; j < ACROSS * 2; ++j)
        sum(i, j / 2, j % 2) += left * b[B::at(B::place(j / 2, pair + j % 2), 0)];
    }
  }

  // Stores the sums to shared memory as [WARPS_K, TILE_M, PITCH].
  void store_to_shared(float* shared) {
    constexpr int W = B::INTERLEAVED;
#pragma unroll
    for (int i = 0; i < DOWN; ++i) {
      float* line = shared + (warp_k * Op::TILE_M + row + A::place(i, group)) * PITCH + column;
#pragma unroll
      for (int j = 0; j < ACROSS; j += W)
        if constexpr (W == 1) {
          Pack<2>{{sum(i, j, 0), sum(i, j, 1)}}.store(line + B::place(j, pair));
        } else {
          Pack<W>::of([&](int w) { return sum(i, j + w, 0); }).store(line + B::place(j, pair));
          Pack<W>::of([&](int w) { return sum(i, j + w, 1); }).store(line + B::place(j, pair + 1));
        }
    }
  }
};
