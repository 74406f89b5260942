data: mnist
layers:
  - type: convolution
    num_output: 8
    filter_shape: 3
    type: pooling
    filter_shape: 2
  - type: linear
