# Filters along a signal of nine channels.
input: {shape: [9, 256]}
layers:
  - {type: convolution, num_output: 48, filter_shape: 7, padding: 3}
  - relu
  - {type: convolution, num_output: 64, filter_shape: 5, dilation: 2}
  - relu
  - {type: pooling, mode: average, filter_shape: 4}
  - {type: linear, output_size: 6}
loss: cross_entropy
solver: {type: adam, learning_rate: 0.001}
train: {batch_size: 50}
