# Strides in place of pooling.
input: {shape: [3, 64, 64]}
layers:
  - {type: convolution, num_output: 24, filter_shape: 5, stride: 2, padding: 2}
  - relu
  - {type: convolution, num_output: 48, filter_shape: 3, stride: 2, padding: 1}
  - relu
  - {type: convolution, num_output: 96, filter_shape: 4, stride: 2, padding: 1}
  - relu
  - {type: linear, output_size: 10}
loss: cross_entropy
solver: {type: sgd, learning_rate: 0.002, momentum: 0.9}
train: {batch_size: 32}
