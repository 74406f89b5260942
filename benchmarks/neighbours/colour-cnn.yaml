# A classifier for 3x32x32 images.
input: {shape: [3, 32, 32]}
layers:
  - {type: convolution, num_output: 32, filter_shape: 3, padding: 1}
  - relu
  - {type: pooling, filter_shape: 2}
  - {type: convolution, num_output: 64, filter_shape: 3, padding: 1}
  - relu
  - {type: pooling, filter_shape: 2}
  - {type: convolution, num_output: 128, filter_shape: 3, padding: 1}
  - batch_norm
  - relu
  - {type: pooling, filter_shape: 2}
  - {type: linear, output_size: 10}
loss: cross_entropy
solver: {type: sgd, learning_rate: 0.002, momentum: 0.9}
train: {batch_size: 64}
