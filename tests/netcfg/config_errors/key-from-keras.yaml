data: mnist
layers:
  - {type: linear, units: 64, activation: relu}
  - {type: Dense, units: 10}
  - {type: LSTM, units: 10}
