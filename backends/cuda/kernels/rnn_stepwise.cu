// Recurrent layers of any width, at two launches a step: a product, then the cells. rnn_cells.cu
// gives the layouts.
#pragma once
#include "rnn_cells.cu"

// The product that ran before this step left [SPLITS, SIZE] sums; before the first step, none.
template <int SIZE, class Op>
float product_sum(const Op& op, unsigned at) {
  float total = 0.0f;
  if (op.iteration > 0)
#pragma unroll 8
    for (int split = 0; split < Op::SPLITS; ++split) total += op.partials[split * SIZE + at];
  return total;
}

// Asks L2 for `count` of the next step's values, which lie HIDDEN apart.
template <class Op, class Number>
void prefetch_step(const Op& op, const Number* first, int count) {
  if (op.iteration < Op::STEPS - 1 && lane() % 8 == 0)
    for (int i = 0; i < count; ++i) prefetch_to_l2(first + i * Op::HIDDEN);
}

// One step, with a thread for each (sample, unit). It adds up its gates from partials [SPLITS,
// BATCH, GATES, HIDDEN] and runs the cell. h goes to state [BATCH, HIDDEN], which the next product
// reads, perhaps as halves. So the value that builds up over the steps, an LSTM's c or else h, is
// kept in carried [BATCH, HIDDEN].
template <class Op>
void run_step(const Op& op, Grid grid) {
  constexpr int H = Op::HIDDEN, G = Op::GATES;
  const int time = Op::DIRECTION ? Op::STEPS - 1 - op.iteration : op.iteration;
  grid.each(Op::BATCH * H, [&](unsigned at) {
    const unsigned sample = at / H, unit = at % H, row = sample * Op::STEPS + time;
    ForwardCell<Op> cell;
    if (op.iteration) {
      cell.c = op.carried[at];
      cell.h = Op::IS_LSTM ? float(op.state[at]) : cell.c;
    }
    prefetch_step(op, op.gates + cell.gates_at(row + (Op::DIRECTION ? -1 : 1), unit), G);
    if (time < op.lengths[sample]) {
      cell.load_gates(op.gates + cell.gates_at(row, unit));
      float hidden[G];
#pragma unroll
      for (int gate = 0; gate < G; ++gate)
        hidden[gate] = op.bias[gate * H + unit] +
                       product_sum<Op::BATCH * G * H>(op, cell.gates_at(sample, gate * H + unit));
      cell.run(hidden);
      cell.store(op, row, unit);
    } else {
      cell.skip(op, row, unit);
    }
    op.state[at] = cell.h;
    op.carried[at] = Op::IS_LSTM ? cell.c : cell.h;
    if (Op::IS_LAST && op.iteration == Op::STEPS - 1) op.y[cell.output_at(row, unit)] = cell.h;
  });
}

// One step back, with a thread for each (sample, unit). It adds up dh from partials [SPLITS, BATCH,
// HIDDEN] and runs the cell. dhidden goes to state [BATCH, GATES, HIDDEN], which the next product
// reads.
template <class Op>
void run_step_backward(const Op& op, Grid grid) {
  constexpr int H = Op::HIDDEN;
  const int time = Op::DIRECTION ? op.iteration : Op::STEPS - 1 - op.iteration;
  grid.each(Op::BATCH * H, [&](unsigned at) {
    const unsigned sample = at / H, unit = at % H, row = sample * Op::STEPS + time;
    const int length = op.lengths[sample];
    BackwardCell<Op> cell = {};
    if (op.iteration) cell.carried = op.carried[at];
    const unsigned next = row + (Op::DIRECTION ? 1 : -1);
    prefetch_step(op, op.gates + cell.gates_at(next, unit), Op::GATES);
    prefetch_step(op, op.memory + (next * H + unit), Op::has_memory);
    prefetch_step(op, op.dy + cell.output_at(next, unit), !Op::IS_LAST);
    if (time < length) {
      cell.load(op, row, unit, length);
      cell.run(product_sum<Op::BATCH * H>(op, at));
    }
    cell.store(op, row, unit);
    op.carried[at] = cell.carried;
    cell.store_gates(op.state + cell.gates_at(sample, unit), cell.dhidden);
  });
}
