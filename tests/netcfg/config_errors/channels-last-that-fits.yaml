input: {shape: [28, 28, 1]}
layers:
  - {type: convolution, num_output: 8, filter_shape: 3, padding: 1}
#~ warning: convolution `0` reads [28, 28, 1] as 28 channels
  - {type: linear, output_size: 10}
