data: {source: mackey_glass, window: 10}
layers:
  - {type: rnn, hidden_size: 5}
  - linear
  - sigmoid
