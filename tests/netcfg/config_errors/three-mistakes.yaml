data: mnist
layers:
  - {type: convolution, num_output: 8, filter_shape: 0}
  - {type: pooling, filter_shape: 2}
  - relu
  - {type: linear, output_size: 9}
solver: {type: adam, schedule: cosin}
