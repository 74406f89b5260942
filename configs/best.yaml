# Seven 3x3 convolutions with batch norm, on shifted and turned images. Meant for a GPU.
name: mnist-best
data: {source: mnist, split: {validation: 0}, augment: {shift: 4, rotate: 20}}
layers:
  - {type: convolution, num_output: 48, filter_shape: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 48, filter_shape: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: pooling, filter_shape: 2}
  - {type: convolution, num_output: 96, filter_shape: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 96, filter_shape: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 96, filter_shape: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: pooling, filter_shape: 2}
  - {type: convolution, num_output: 192, filter_shape: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 192, filter_shape: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: pooling, mode: average, global: true}
  - linear
loss: {type: cross_entropy, label_smoothing: 0.1}
solver: {type: adamw, learning_rate: 0.004, weight_decay: 0.08, schedule: one_cycle}
train: {epochs: 80, batch_size: 256, precision: bfloat16}
