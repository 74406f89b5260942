data: mnist
layers:
  - type: sequential
    residual: true
#~ error: sequential `0` cannot add its input [1, 28, 28] to its output [1, 26, 26]
    layers: [{type: convolution, num_output: 1, filter_shape: 3}]
  - linear
