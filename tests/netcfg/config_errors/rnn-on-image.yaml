data: mnist
layers:
  - {type: rnn, hidden_size: 32}
  - linear
