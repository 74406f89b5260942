# Three convolutions along time, as used to classify sensor recordings.
input: {shape: [512, 3], sequence: true}
layers:
  - {type: convolution, num_output: 128, filter_shape: 9, stride: 1, padding: 4, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 256, filter_shape: 5, stride: 1, padding: 2, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 128, filter_shape: 3, stride: 1, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: pooling, mode: average, global: true}
  - {type: linear, output_size: 6}
loss: cross_entropy
solver: {type: adam, learning_rate: 0.001}
train: {batch_size: 64}
