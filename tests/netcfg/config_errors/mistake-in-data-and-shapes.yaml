data: {source: mnist, splitt: {validation: 0}}
layers:
  - {type: convolution, num_output: 4, filter_shape: 30}
  - linear
