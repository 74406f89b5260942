// One unit of one recurrent cell, for one step of one sample. `row` is sample * STEPS + step.
#pragma once
#include "activation.cu"

template <class Op>
struct Unit {
  static constexpr int H = Op::HIDDEN, G = Op::GATES;

  static unsigned gate_at(unsigned row, int gate, int unit) { return (row * G + gate) * H + unit; }

  static unsigned output_at(unsigned row, int unit) {
    return ((Op::IS_LAST ? row / Op::STEPS : row) * Op::DIRECTIONS + Op::DIRECTION) * H + unit;
  }
};

// Loading is apart from computing, so that a loop can load a step ahead.
template <class Op>
struct ForwardStep : Unit<Op> {
  using U = Unit<Op>;
  float gates[U::G];

  void load(const Op& op, unsigned row, int unit) {
#pragma unroll
    for (int gate = 0; gate < U::G; ++gate) gates[gate] = op.gates[U::gate_at(row, gate, unit)];
  }

  // `hidden` is the state's share of each gate.
  void run(const Op& op, unsigned row, int unit, const float (&hidden)[U::G], float& h, float& c) {
    op.previous[row * U::H + unit] = h;
    if constexpr (Op::IS_LSTM) {
#pragma unroll
      for (int gate = 0; gate < 4; ++gate) {
        const float sum = gates[gate] + hidden[gate];
        gates[gate] = gate == 2 ? fast_tanh(sum) : fast_sigmoid(sum);
      }
      op.memory[row * U::H + unit] = c;
      c = gates[1] * c + gates[0] * gates[2];
      h = gates[3] * fast_tanh(c);
    } else if constexpr (Op::IS_GRU) {
      gates[0] = fast_sigmoid(gates[0] + hidden[0]);
      gates[1] = fast_sigmoid(gates[1] + hidden[1]);
      gates[2] = fast_tanh(gates[2] + gates[0] * hidden[2]);
      op.memory[row * U::H + unit] = hidden[2];
      h = gates[2] + gates[1] * (h - gates[2]);
    } else {
      h = gates[0] = activated<typename Op::Activation>(gates[0] + hidden[0]);
    }
#pragma unroll
    for (int gate = 0; gate < U::G; ++gate) op.gates[U::gate_at(row, gate, unit)] = gates[gate];
    if (!Op::IS_LAST) op.y[U::output_at(row, unit)] = h;
  }

  static void skip(const Op& op, unsigned row, int unit) {
    op.previous[row * U::H + unit] = 0.0f;
    if (!Op::IS_LAST) op.y[U::output_at(row, unit)] = 0.0f;
  }
};

template <class Op>
struct BackwardStep : Unit<Op> {
  using U = Unit<Op>;
  float gates[U::G], previous, memory, dy;

  void load(const Op& op, unsigned row, int unit, int length) {
#pragma unroll
    for (int gate = 0; gate < U::G; ++gate) gates[gate] = op.gates[U::gate_at(row, gate, unit)];
    previous = Op::IS_GRU ? op.previous[row * U::H + unit] : 0.0f;
    memory = Op::has_memory ? op.memory[row * U::H + unit] : 0.0f;
    const bool is_output = !Op::IS_LAST || int(row % Op::STEPS) == (Op::DIRECTION ? 0 : length - 1);
    dy = is_output ? op.dy[U::output_at(row, unit)] : 0.0f;
  }

  // `dh` came back through the weights. `carried` skips them: it is the gradient of an LSTM's
  // cell, or of the state that a GRU kept. `d` gets the gradient of the state's share.
  void run(const Op& op, unsigned row, int unit, float dh, float& carried, float (&d)[U::G]) const {
    float gradient = dh + dy;
    if constexpr (Op::IS_LSTM) {
      const float enter = gates[0], forget = gates[1], fresh = gates[2], show = gates[3];
      const float shown = fast_tanh(forget * memory + enter * fresh);
      const float dc = carried + gradient * show * (1.0f - shown * shown);
      carried = dc * forget;
      d[0] = dc * fresh * enter * (1.0f - enter);
      d[1] = dc * memory * forget * (1.0f - forget);
      d[2] = dc * enter * (1.0f - fresh * fresh);
      d[3] = gradient * shown * show * (1.0f - show);
    } else if constexpr (Op::IS_GRU) {
      const float reset = gates[0], keep = gates[1], fresh = gates[2];
      gradient += carried;
      carried = gradient * keep;
      d[2] = gradient * (1.0f - keep) * (1.0f - fresh * fresh);
      d[0] = d[2] * memory * reset * (1.0f - reset);
      d[1] = gradient * (previous - fresh) * keep * (1.0f - keep);
    } else {
      d[0] = passed_back<typename Op::Activation>(gates[0], gradient);
    }
#pragma unroll
    for (int gate = 0; gate < U::G; ++gate) {
      op.dgates[U::gate_at(row, gate, unit)] = d[gate];
      if (Op::IS_GRU && gate == 2) d[gate] *= gates[0];
      if (Op::has_dhidden) op.dhidden[U::gate_at(row, gate, unit)] = d[gate];
    }
  }

  static void skip(const Op& op, unsigned row, int unit) {
#pragma unroll
    for (int gate = 0; gate < U::G; ++gate) {
      op.dgates[U::gate_at(row, gate, unit)] = 0.0f;
      if (Op::has_dhidden) op.dhidden[U::gate_at(row, gate, unit)] = 0.0f;
    }
  }
};
