# A narrow LSTM on a week of hours, in large batches.
input: {shape: [168, 8], sequence: true}
layers:
  - {type: rnn, hidden_size: 128, num_layers: 2}
  - {type: linear, output_size: 24}
loss: mse
solver: {type: adam, learning_rate: 0.001}
train: {batch_size: 1024}
