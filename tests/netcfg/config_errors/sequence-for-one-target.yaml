data: {source: mackey_glass, window: 10}
layers:
  - {type: rnn, hidden_size: 5, output: sequence}
  - linear
#~ error: the network ends with a sequence [10, 1], but a sample has one target
