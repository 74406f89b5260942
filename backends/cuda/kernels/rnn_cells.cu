// One unit of one recurrent cell, for one step of one sample. `row` is sample * STEPS + step. An
// iteration counts the steps in the order in which a kernel runs them.
//   weight                   [HIDDEN, GATES, HIDDEN]
//   gates, dgates, dhidden   [BATCH, STEPS, GATES, HIDDEN]
//   previous, memory         [BATCH, STEPS, HIDDEN]
//   y, dy                    [BATCH, STEPS or with IS_LAST 1, DIRECTIONS, HIDDEN]
// An LSTM's gates are input, forget, cell and output, and its memory is the cell state before the
// step. A GRU's are reset, update and new, and its memory is the new gate's hidden projection.
#pragma once
#include "activation.cu"

template <class Op>
struct Unit {
  static constexpr int H = Op::HIDDEN, G = Op::GATES;

  static unsigned gates_at(unsigned row, int unit) { return row * (G * H) + unit; }

  static unsigned output_at(unsigned row, int unit) {
    return ((Op::IS_LAST ? row / Op::STEPS : row) * Op::DIRECTIONS + Op::DIRECTION) * H + unit;
  }

  float gates[G];

  template <class Number>
  void load_gates(const Number* first) {
#pragma unroll
    for (int gate = 0; gate < G; ++gate) gates[gate] = first[gate * H];
  }

  template <class Number>
  static void store_gates(Number* first, const float (&values)[G]) {
#pragma unroll
    for (int gate = 0; gate < G; ++gate) first[gate * H] = values[gate];
  }
};

// `gates` starts as the input projection, and ends activated. h and c last from step to step.
template <class Op>
struct ForwardCell : Unit<Op> {
  using U = Unit<Op>;
  using U::gates;
  float h = 0.0f, c = 0.0f, previous, memory;

  // `hidden` is the hidden projection: the previous state times the weight, plus the bias.
  void run(const float (&hidden)[U::G]) {
    previous = h;
    if constexpr (Op::IS_LSTM) {
#pragma unroll
      for (int gate = 0; gate < 4; ++gate) {
        const float sum = gates[gate] + hidden[gate];
        gates[gate] = gate == 2 ? fast_tanh(sum) : fast_sigmoid(sum);
      }
      memory = c;
      c = gates[1] * c + gates[0] * gates[2];
      h = gates[3] * fast_tanh(c);
    } else if constexpr (Op::IS_GRU) {
      gates[0] = fast_sigmoid(gates[0] + hidden[0]);
      gates[1] = fast_sigmoid(gates[1] + hidden[1]);
      gates[2] = fast_tanh(gates[2] + gates[0] * hidden[2]);
      memory = hidden[2];
      h = gates[2] + gates[1] * (h - gates[2]);
    } else {
      h = gates[0] = activated<typename Op::Activation>(gates[0] + hidden[0]);
    }
  }

  // Stores V neighbouring units, as packs.
  template <int V>
  static void store_all(const Op& op, unsigned row, int unit, const ForwardCell (&cells)[V]) {
    using P = Pack<V>;
#pragma unroll
    for (int gate = 0; gate < U::G; ++gate)
      P::of([&](int i) {
        return cells[i].gates[gate];
      }).store(op.gates + U::gates_at(row, unit) + gate * U::H);
    const unsigned at = row * U::H + unit;
    P::of([&](int i) { return cells[i].previous; }).store(op.previous + at);
    if (Op::has_memory) P::of([&](int i) { return cells[i].memory; }).store(op.memory + at);
    if (!Op::IS_LAST)
      P::of([&](int i) { return cells[i].h; }).store(op.y + U::output_at(row, unit));
  }

  void store(const Op& op, unsigned row, int unit) const { store_all<1>(op, row, unit, {*this}); }

  static void skip(const Op& op, unsigned row, int unit) {
    op.previous[row * U::H + unit] = 0.0f;
    // The backward pass may load a padded step before it knows to discard it.
    if (Op::has_memory) op.memory[row * U::H + unit] = 0.0f;
    if (!Op::IS_LAST) op.y[U::output_at(row, unit)] = 0.0f;
  }
};

// `gates`, `previous` and `memory` are as the forward pass left them. `carried` lasts from step to
// step: it is the gradient of an LSTM's cell state, or what a GRU's update gate passes back.
template <class Op>
struct BackwardCell : Unit<Op> {
  using U = Unit<Op>;
  using U::gates;
  float carried = 0.0f, previous, memory, dy;
  float dgates[U::G], dhidden[U::G];  // of the input and the hidden projection

  // Loads V neighbouring units, as packs.
  template <int V>
  static void load_all(const Op& op, unsigned row, int unit, int length, BackwardCell* cells) {
    using P = Pack<V>;
    P gates[U::G];
#pragma unroll
    for (int gate = 0; gate < U::G; ++gate)
      gates[gate] = P::load(op.gates + U::gates_at(row, unit) + gate * U::H);
    const P previous = Op::IS_GRU ? P::load(op.previous + (row * U::H + unit)) : P{};
    const P memory = Op::has_memory ? P::load(op.memory + (row * U::H + unit)) : P{};
    const P dy = P::load(op.dy + U::output_at(row, unit));
    const bool is_output = !Op::IS_LAST || int(row % Op::STEPS) == (Op::DIRECTION ? 0 : length - 1);
#pragma unroll
    for (int i = 0; i < V; ++i) {
#pragma unroll
      for (int gate = 0; gate < U::G; ++gate) cells[i].gates[gate] = gates[gate][i];
      cells[i].previous = previous[i];
      cells[i].memory = memory[i];
      cells[i].dy = is_output ? dy[i] : 0.0f;
    }
  }

  void load(const Op& op, unsigned row, int unit, int length) {
    load_all<1>(op, row, unit, length, this);
  }

  // `dh` came back through the weights. It is known last, so it is multiplied in last.
  void run(float dh) {
    float (&d)[U::G] = dgates;
    if constexpr (Op::IS_LSTM) {
      const float input = gates[0], forget = gates[1], cell = gates[2], output = gates[3];
      const float tanh_c = fast_tanh(forget * memory + input * cell);
      const float gradient = dh + dy;
      const float dc = carried + gradient * (output * (1.0f - tanh_c * tanh_c));
      carried = dc * forget;
      d[0] = dc * (cell * input * (1.0f - input));
      d[1] = dc * (memory * forget * (1.0f - forget));
      d[2] = dc * (input * (1.0f - cell * cell));
      d[3] = gradient * (tanh_c * output * (1.0f - output));
    } else if constexpr (Op::IS_GRU) {
      const float reset = gates[0], update = gates[1], new_gate = gates[2];
      const float gradient = dh + (dy + carried);
      carried = gradient * update;
      d[2] = gradient * ((1.0f - update) * (1.0f - new_gate * new_gate));
      d[0] = d[2] * (memory * reset * (1.0f - reset));
      d[1] = gradient * ((previous - new_gate) * update * (1.0f - update));
    } else {
      d[0] = activation_gradient<typename Op::Activation>(gates[0], dh + dy);
    }
#pragma unroll
    for (int gate = 0; gate < U::G; ++gate)
      dhidden[gate] = Op::IS_GRU && gate == 2 ? d[gate] * gates[0] : d[gate];
  }

  // Stores V neighbouring units, as packs.
  template <int V>
  static void store_all(const Op& op, unsigned row, int unit, const BackwardCell (&cells)[V]) {
    const unsigned at = U::gates_at(row, unit);
#pragma unroll
    for (int gate = 0; gate < U::G; ++gate) {
      Pack<V>::of([&](int i) { return cells[i].dgates[gate]; }).store(op.dgates + at + gate * U::H);
      if (Op::has_dhidden)
        Pack<V>::of([&](int i) {
          return cells[i].dhidden[gate];
        }).store(op.dhidden + at + gate * U::H);
    }
  }

  void store(const Op& op, unsigned row, int unit) const { store_all<1>(op, row, unit, {*this}); }

  static void skip(const Op& op, unsigned row, int unit) { BackwardCell{}.store(op, row, unit); }
};
