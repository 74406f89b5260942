data: mnist
layers:
  - type: sequential
    residual: true
    layers: [{type: convolution, num_output: 4, filter_shape: 3, padding: 1, stride: 2}]
    shortcut: [{type: convolution, num_output: 4, filter_shape: 1}]
#~ error: cannot add its shortcut's output [4, 28, 28] to its layers' output [4, 14, 14]
  - type: sequential
    layers: [relu]
    shortcut: [tanh]
#~ error: `shortcut` applies only with `residual: true`
  - linear
