data: {source: mackey_glass, window: 10}
layers:
  - {type: rnn, hidden_size: 5, input_mode: SkipInput}
#~ error: rnn `0` got a sequence [10, 1]
  - linear
