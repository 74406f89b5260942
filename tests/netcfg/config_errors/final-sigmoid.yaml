data: {source: mackey_glass, window: 10}
layers:
  - {type: rnn, hidden_size: 5}
  - linear
  - sigmoid
#~ warning: the final `sigmoid` gives values from 0 to 1
