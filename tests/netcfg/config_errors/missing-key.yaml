data: mnist
layers:
  - {type: convolution, filter_shape: 3}
  - pooling
  - {output_size: 10}
