data: {source: mackey_glass, window: 10}
layers:
  - {type: rnn, hidden_size: 5, input_mode: SkipInput}
  - linear
