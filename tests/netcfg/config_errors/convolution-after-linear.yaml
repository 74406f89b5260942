data: mnist
layers:
  - {type: linear, output_size: 64}
  - {type: convolution, num_output: 8, filter_shape: 3}
#~ error: convolution `1` got a vector [64]
  - linear
