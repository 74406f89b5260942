data: mnist
layers:
  - {type: rnn, hidden_size: 32}
#~ error: rnn `0` got an image [1, 28, 28], but needs a sequence [steps, features]
  - linear
