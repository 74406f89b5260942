input: {shape: [28, 28, 1]}
layers:
  - {type: convolution, name: conv, num_output: 8, filter_shape: 5}
  - {type: linear, output_size: 10}
