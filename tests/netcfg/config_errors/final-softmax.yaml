data: {source: mackey_glass, window: 10, normalize: none}
layers:
  - {type: rnn, hidden_size: 5}
  - linear
  - softmax
