data: mnist
layers:
  - type: parallel
#~ error: cannot join the channels of an image [1, 28, 28] and an image [4, 26, 26]
    branches: [[], [{type: convolution, num_output: 4, filter_shape: 3}]]
  - {type: linear, output_size: 6}
  - type: parallel
    merge: add
#~ error: cannot add
    branches: [[], [{type: linear, output_size: 4}]]
  - {type: parallel, branches: [tanh, sigmoid]}
#~ error: each item of parallel `branches` must be a list of layers
  - {type: parallel, merge: sum, branches: [[tanh], [sigmod]]}
#~ error: `merge`
#~ error: sigmod
  - concatenate
#~ error: concatenate
  - linear
