data: mnist
layers:
  - {type: convolution, filter_shape: 3}
#~ error: convolution needs `num_output`
  - pooling
#~ error: pooling needs `filter_shape`
  - {output_size: 10}
#~ error: this layer has no `type`
