# The network behind `lstm-32` to `gru-512`, which set its cell and width.
input: {shape: [50, 16], sequence: true}
layers:
  - {type: rnn, name: rnn, rnn_type: lstm, hidden_size: 32}
  - {type: linear, output_size: 1}
loss: mse
solver: {type: adam, learning_rate: 0.001}
train: {batch_size: 32}
