// Reading the rows of a table [COUNT, WIDTH] by their numbers, and the sums that are its gradient.
#pragma once
#include "common.cu"

// The row that a number names, or -1 if the table has none.
template <class Op>
int row_number(float number) {
  return number > -1.0f && number < float(Op::COUNT) ? int(number) : -1;
}

// A thread takes one pack of y [SIZE / WIDTH, WIDTH].
template <class Op>
void take(const Op& op, Grid grid) {
  constexpr int V = Op::VECTOR;
  grid.each(Op::SIZE / V, [&](unsigned i) {
    const int row = row_number<Op>(op.numbers[i * V / Op::WIDTH]);
    Pack<V> values = {};
    if (row >= 0) values = Pack<V>::load(op.table + (row * Op::WIDTH + i * V % Op::WIDTH));
    values.store(op.y + i * V);
  });
}

// A block takes a tile of ROWS by COLUMNS of the table. Its threads form [SLICES, COLUMNS]. Thread
// (s, c) goes through every SLICES-th of the NUMBERS from s on, and adds column c of the rows of x
// that fall in the tile to its own sums in shared memory [ROWS, SLICES, COLUMNS]. The slices are
// then added in order.
template <class Op>
void scatter_add(const Op& op, Grid grid) {
  constexpr int SLICES = THREADS / Op::COLUMNS, ACROSS = ceil_div(Op::WIDTH, Op::COLUMNS);
  const unsigned slice = threadIdx.x / Op::COLUMNS;
  float* sums = shared_memory();
  for (unsigned tile = grid.block; tile < ceil_div(Op::COUNT, Op::ROWS) * ACROSS;
       tile += grid.blocks) {
    const int top = tile / ACROSS * Op::ROWS;
    const unsigned column = tile % ACROSS * Op::COLUMNS + threadIdx.x % Op::COLUMNS;
    for (int row = 0; row < Op::ROWS; ++row) sums[row * THREADS + threadIdx.x] = 0.0f;
#pragma unroll 8
    for (unsigned at = slice; at < Op::NUMBERS; at += SLICES) {
      const unsigned row = row_number<Op>(op.numbers[at]) - top;
      if (row < Op::ROWS && column < Op::WIDTH)
        sums[row * THREADS + threadIdx.x] += op.x[at * Op::WIDTH + column];
    }
    __syncthreads();
    for (int row = slice; row < Op::ROWS; row += SLICES)
      if (top + row < Op::COUNT && column < Op::WIDTH)
        op.table[(top + row) * Op::WIDTH + column] =
            sum_of<1, SLICES, Op::COLUMNS>(sums + row * THREADS + threadIdx.x % Op::COLUMNS)[0];
    __syncthreads();
  }
}
