# Three pairs of 3x3 convolutions with batch norm, on shifted and mirrored images. Meant for a GPU.
name: fashion-best
data: {source: fashion, split: {validation: 0}, augment: {shift: 2, flip: true}}
layers:
  - {type: convolution, num_output: 32, filter_shape: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 32, filter_shape: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: pooling, filter_shape: 2}
  - {type: convolution, num_output: 64, filter_shape: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 64, filter_shape: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: pooling, filter_shape: 2}
  - {type: convolution, num_output: 128, filter_shape: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 128, filter_shape: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: pooling, mode: average, global: true}
  - linear
loss: {type: cross_entropy, label_smoothing: 0.1}
solver: {type: adamw, learning_rate: 0.003, weight_decay: 0.05, schedule: one_cycle}
train: {epochs: 30, batch_size: 128}
