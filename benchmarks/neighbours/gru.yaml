# A bidirectional GRU that classifies sequences.
input: {shape: [50, 12], sequence: true}
layers:
  - {type: rnn, rnn_type: gru, hidden_size: 100, direction_mode: bidirectional}
  - {type: linear, output_size: 9}
loss: cross_entropy
solver: {type: adam, learning_rate: 0.001}
train: {batch_size: 27}
