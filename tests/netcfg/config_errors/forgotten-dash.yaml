data: mnist
layers:
  - type: convolution
    num_output: 8
    filter_shape: 3
    type: pooling
#~ error: `type` is given twice, on lines 3 and 6
    filter_shape: 2
  - type: linear
