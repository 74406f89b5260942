# A wide LSTM, whose weights take many multiprocessors to hold.
input: {shape: [100, 64], sequence: true}
layers:
  - {type: rnn, hidden_size: 1024, num_layers: 2}
  - {type: linear, output_size: 10}
loss: cross_entropy
solver: {type: adam, learning_rate: 0.001}
train: {batch_size: 128}
