data: {source: mackey_glass, window: 10}
layers:
  - {type: rnn, hidden_size: 5}
  - {type: linear, output_size: 3}
#~ error: the network has 3 outputs, but the data has 1 target
