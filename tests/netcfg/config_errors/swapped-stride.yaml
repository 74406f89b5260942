data: mnist
layers:
  - type: convolution
    num_output: 20
    filter_shape: [5]
  - type: pooling
    filter_shape: [2]
    padding: [2]
    stride: [0]
  - type: linear
