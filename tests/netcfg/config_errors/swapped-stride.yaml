data: mnist
layers:
  - type: convolution
    num_output: 20
    filter_shape: [5]
  - type: pooling
    filter_shape: [2]
    padding: [2]
    stride: [0]
#~ error: pooling `stride` must be at least 1, got 0
  - type: linear
