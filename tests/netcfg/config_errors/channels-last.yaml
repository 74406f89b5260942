input: {shape: [28, 28, 1]}
layers:
  - {type: convolution, name: conv, num_output: 8, filter_shape: 5}
#~ error: convolution `conv` needs an input of at least 5x5, but got 28x1 from [28, 28, 1]
  - {type: linear, output_size: 10}
