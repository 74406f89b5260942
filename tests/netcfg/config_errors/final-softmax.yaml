data: {source: mackey_glass, window: 10, normalize: none}
layers:
  - {type: rnn, hidden_size: 5}
  - linear
  - softmax
#~ warning: the final `softmax` gives values from 0 to 1
