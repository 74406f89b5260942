# No size is a multiple of a vector.
input: {shape: [3, 27, 31]}
layers:
  - {type: convolution, num_output: 13, filter_shape: 3, padding: 1}
  - relu
  - {type: pooling, filter_shape: 2}
  - {type: convolution, num_output: 37, filter_shape: 4}
  - relu
  - {type: linear, output_size: 77}
  - tanh
  - {type: linear, output_size: 7}
loss: cross_entropy
solver: {type: sgd, learning_rate: 0.002, momentum: 0.9}
train: {batch_size: 37}
