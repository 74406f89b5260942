// Recurrent layers of any width. Each step is a product, then the cells. rnn_cells.cu gives the
// layouts.
#pragma once
#include "rnn_cells.cu"

// The product that ran before this step left [SPLITS, SIZE] sums; before the first step, none.
template <int SIZE, class Op>
Pack<Op::VECTOR> product_sums(const Op& op, unsigned at) {
  if (op.iteration == 0) return {};
  return sum_of<Op::VECTOR, Op::SPLITS, SIZE>(op.partials + at);
}

// Asks L2 for `count` of the next step's values, which lie HIDDEN apart.
template <class Op, class Number>
void prefetch_step(const Op& op, const Number* first, int count) {
  if (op.iteration < Op::STEPS - 1 && lane() * Op::VECTOR % 8 == 0)
    for (int i = 0; i < count; ++i) prefetch_to_l2(first + i * Op::HIDDEN);
}

// One step, with a thread for each pack of a sample's units. It adds up its gates from partials
// [SPLITS, BATCH, GATES, HIDDEN] and runs the cells. h goes to state [BATCH, HIDDEN], which the
// next product reads, perhaps as halves. So the value that builds up over the steps, an LSTM's c or
// else h, is kept in carried [BATCH, HIDDEN].
template <class Op>
void run_step(const Op& op, Grid grid) {
  using Cell = ForwardCell<Op>;
  using P = Pack<Op::VECTOR>;
  constexpr int H = Op::HIDDEN, G = Op::GATES, V = Op::VECTOR;
  const int time = Op::DIRECTION ? Op::STEPS - 1 - op.iteration : op.iteration;
  grid.each(Op::BATCH * H / V, [&](unsigned pack) {
    const unsigned at = pack * V, sample = at / H, unit = at % H, row = sample * Op::STEPS + time;
    const bool is_real = time < op.lengths[sample];
    const P carried = op.iteration ? P::load(op.carried + at) : P{};
    const P before = Op::IS_LSTM && op.iteration ? P::load(op.state + at) : carried;
    P given[G], hidden[G];
#pragma unroll
    for (int gate = 0; gate < G; ++gate) {
      given[gate] = P::load(op.gates + Cell::gates_at(row, gate * H + unit));
      hidden[gate] = P::load(op.bias + gate * H + unit) +
                     product_sums<Op::BATCH * G * H>(op, Cell::gates_at(sample, gate * H + unit));
    }
    prefetch_step(op, op.gates + Cell::gates_at(row + (Op::DIRECTION ? -1 : 1), unit), G);

    Cell cells[V];
#pragma unroll
    for (int i = 0; i < V; ++i) {
      float terms[G];
#pragma unroll
      for (int gate = 0; gate < G; ++gate) {
        cells[i].gates[gate] = given[gate][i];
        terms[gate] = hidden[gate][i];
      }
      cells[i].h = before[i];
      cells[i].c = carried[i];
      cells[i].run(terms);
    }
    const P h = is_real ? P::of([&](int i) { return cells[i].h; }) : before;
    const P c = is_real ? P::of([&](int i) { return cells[i].c; }) : carried;
    h.store(op.state + at);
    (Op::IS_LSTM ? c : h).store(op.carried + at);
    if (is_real) Cell::store_all(op, row, unit, cells);
    else
      for (int i = 0; i < V; ++i) Cell::skip(op, row, unit + i);
    if (Op::IS_LAST && op.iteration == Op::STEPS - 1) h.store(op.y + Cell::output_at(row, unit));
  });
}

// One step back, with a thread for each pack of a sample's units. It adds up dh from partials
// [SPLITS, BATCH, HIDDEN] and runs the cells. dhidden goes to state [BATCH, GATES, HIDDEN], which
// the next product reads.
template <class Op>
void run_step_backward(const Op& op, Grid grid) {
  using Cell = BackwardCell<Op>;
  using P = Pack<Op::VECTOR>;
  constexpr int H = Op::HIDDEN, G = Op::GATES, V = Op::VECTOR;
  const int time = Op::DIRECTION ? op.iteration : Op::STEPS - 1 - op.iteration;
  grid.each(Op::BATCH * H / V, [&](unsigned pack) {
    const unsigned at = pack * V, sample = at / H, unit = at % H, row = sample * Op::STEPS + time;
    const int length = op.lengths[sample];
    const P dh = product_sums<Op::BATCH * H>(op, at);
    P carried = op.iteration ? P::load(op.carried + at) : P{};
    Cell cells[V];
    Cell::template load_all<V>(op, row, unit, length, cells);
    const unsigned next = row + (Op::DIRECTION ? 1 : -1);
    prefetch_step(op, op.gates + Cell::gates_at(next, unit), G);
    prefetch_step(op, op.memory + (next * H + unit), Op::has_memory);
    prefetch_step(op, op.dy + Cell::output_at(next, unit), !Op::IS_LAST);

#pragma unroll
    for (int i = 0; i < V; ++i) {
      cells[i].carried = carried[i];
      cells[i].run(dh[i]);
      if (time < length) carried[i] = cells[i].carried;
      else cells[i] = Cell{};
    }
#pragma unroll
    for (int gate = 0; gate < G; ++gate)
      P::of([&](int i) {
        return cells[i].dhidden[gate];
      }).store(op.state + Cell::gates_at(sample, gate * H + unit));
    carried.store(op.carried + at);
    Cell::store_all(op, row, unit, cells);
  });
}
