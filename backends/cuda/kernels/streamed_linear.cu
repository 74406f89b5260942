// The way back through a linear layer of at most 16 rows, whose time goes into moving its weight.
// So each weight is loaded once, into the register where tensor cores want it for dx and leave its
// gradient, and is updated there. A block takes BANDS bands of 8 inputs, and a warp 16 outputs at
// a time. M, N and K are the rows, the inputs and the outputs.
#pragma once
#include "linear.cu"

inline void multiply_rounded(float (&c)[4], const float (&a)[4], const float (&b)[2]) {
  multiply_tf32(c, {to_tf32(a[0]), to_tf32(a[1]), to_tf32(a[2]), to_tf32(a[3])},
                {to_tf32(b[0]), to_tf32(b[1])});
}

template <class Op>
void stream_backward(const Op& op, Grid grid) {
  constexpr int BANDS = Op::BANDS, PAIRS = ceil_div(BANDS, 2), HALVES = ceil_div(Op::M, 8);
  constexpr int V = Op::C_VECTOR, ACROSS = 8 * BANDS / V, PITCH = 16 * PAIRS + 4, GROUP = Op::GROUP;
  const unsigned group = lane() / 4, member = lane() % 4, warp = threadIdx.x / WARP;
  float* shared = shared_memory();  // [WARPS, 16, PITCH]
  Controls controls;
  controls.load(op.controls);

  for (unsigned first = grid.block * 8 * BANDS; first < Op::N; first += grid.blocks * 8 * BANDS) {
    const auto has_input = [&](int band) {
      return band < BANDS && is_below<Op::N, 8 * BANDS>(first + band * 8 + group);
    };
    const auto stored = [&](int band, unsigned output) {
      return Stored{op.weight, op.first, op.second, op.average} +
             ((first + band * 8 + group) * Op::K + output);
    };
    const unsigned m = threadIdx.x / ACROSS, n = first + threadIdx.x % ACROSS * V;
    LinearInputGradient<Op> problem;
    if (m < Op::M && n < Op::N) problem.prepare(op, m, n);
    float x[PAIRS][HALVES][4], dx[PAIRS][HALVES][4] = {};
#pragma unroll
    for (int i = 0; i < PAIRS * HALVES * 4; ++i) {
      const int pair = i / 4 / HALVES, half = i / 4 % HALVES, band = 2 * pair + i % 2;
      const unsigned row = half * 8 + i / 2 % 2 * 4 + member;
      x[pair][half][i % 4] =
          row < Op::M && has_input(band) ? op.x[row * Op::N + first + band * 8 + group] : 0.0f;
    }

#pragma unroll 1
    for (unsigned left = warp * 16; left < Op::K; left += GROUP * WARPS * 16) {
      Learner<Op, 4> learners[GROUP][2 * PAIRS] = {};
      Pack<4> dy[GROUP][HALVES] = {};
      Pack<2> columns[GROUP][HALVES][2] = {};  // dy again, the other way round
#pragma unroll
      for (int g = 0; g < GROUP; ++g) {
        const unsigned output = left + g * WARPS * 16 + 4 * member;
#pragma unroll
        for (int half = 0; half < HALVES; ++half)
          if (output < Op::K && half * 8 + group < Op::M)
            dy[g][half] = Pack<4>::load(op.dy + ((half * 8 + group) * Op::K + output));
#pragma unroll
        for (int band = 0; band < BANDS; ++band)
          if (output < Op::K && has_input(band)) learners[g][band].load(stored(band, output));
#pragma unroll
        for (int i = 0; i < 2 * HALVES; ++i) {
          const unsigned row = 4 * i + member, column = left + g * WARPS * 16 + 2 * group;
          if (column < Op::K && 4 * i < Op::M && row < Op::M)
            columns[g][i / 2][i % 2] = Pack<2>::load(op.dy + (row * Op::K + column));
        }
      }
      __syncwarp();  // keeps the compiler from putting loads off until they are needed
#pragma unroll
      for (int g = 0; g < GROUP; ++g) {
        const unsigned corner = left + g * WARPS * 16;
#pragma unroll
        for (int pair = 0; pair < PAIRS; ++pair) {
          Learner<Op, 4>* two = learners[g] + 2 * pair;
          float dw[2][4] = {};
#pragma unroll
          for (int i = 0; i < 2 * HALVES; ++i) {
            const int half = i / 2, j = i % 2;
            const float* own = x[pair][half];
            multiply_rounded(
                dx[pair][half],
                {two[0].weight[j], two[1].weight[j], two[0].weight[j + 2], two[1].weight[j + 2]},
                {dy[g][half][j], dy[g][half][j + 2]});
            multiply_rounded(dw[j], {own[0], own[1], own[2], own[3]},
                             {columns[g][half][0][j], columns[g][half][1][j]});
          }
#pragma unroll
          for (int i = 0; i < 2; ++i)
            if (corner + 4 * member < Op::K && has_input(2 * pair + i))
              two[i].apply(op, stored(2 * pair + i, corner + 4 * member), controls,
                           {{dw[0][2 * i], dw[1][2 * i], dw[0][2 * i + 1], dw[1][2 * i + 1]}});
        }
      }
    }

#pragma unroll
    for (int i = 0; i < PAIRS * HALVES * 4; ++i) {
      const int pair = i / 4 / HALVES, half = i / 4 % HALVES;
      shared[(warp * 16 + half * 8 + 2 * member + i % 2) * PITCH + pair * 16 + i / 2 % 2 * 8 +
             group] = dx[pair][half][i % 4];
    }
    __syncthreads();
    if (m < Op::M && n < Op::N)
      problem.store(op, m, n, sum_of<V, WARPS, 16 * PITCH>(shared + m * PITCH + n - first));
    __syncthreads();
  }
}
