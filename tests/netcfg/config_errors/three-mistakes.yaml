data: mnist
layers:
  - {type: convolution, num_output: 8, filter_shape: 0}
#~ error: convolution `filter_shape` must be at least 1, got 0
  - {type: pooling, filter_shape: 2}
  - relu
  - {type: linear, output_size: 9}
#~ error: the network has 9 outputs, but the data has 10 classes
solver: {type: adam, schedule: cosin}
#~ error: solver `schedule` must be one of `fixed`, `step`
