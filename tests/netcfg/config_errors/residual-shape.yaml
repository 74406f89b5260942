data: mnist
layers:
  - type: sequential
    residual: true
    layers: [{type: convolution, num_output: 1, filter_shape: 3}]
  - linear
