data: {source: mackey_glass, window: 10}
layers:
  - {type: rnn, hidden_size: 5, dropout_probability: 0.5}
#~ warning: rnn `dropout_probability` does nothing: it acts between layers, and there is one
  - linear
