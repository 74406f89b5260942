# Five unpadded convolutions with batch norm, after An et al. 2020. Meant for a GPU.
name: mnist-best
data: {source: mnist, split: {validation: 0}, augment: {shift: 4, rotate: 20}}
layers:
  - {type: convolution, num_output: 32, filter_shape: 5, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 64, filter_shape: 5, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 96, filter_shape: 5, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 128, filter_shape: 5, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 160, filter_shape: 5, bias: false}
  - batch_norm
  - relu
  - linear
  - batch_norm
loss: {type: cross_entropy, label_smoothing: 0.1}
solver: {type: adamw, learning_rate: 0.003, weight_decay: 0.05, schedule: one_cycle}
train: {epochs: 56, batch_size: 128}
