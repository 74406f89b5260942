data: mnist
layers:
  - type: parallel
    branches:
      - - {type: convolution, num_output: 4, filter_shape: 3, groups: 2}
#~ error: cannot cut 1 input channel and 4 outputs into 2 equal groups
      - - {type: convolution, num_output: 4, filter_shape: 3, padding: causal}
#~ error: `padding: causal` needs one axis
      - - {type: convolution, num_output: 4, filter_shape: 3, transposed: true, padding: same}
#~ error: `padding: same` does not apply with `transposed: true`
      - - {type: convolution, num_output: 4, filter_shape: 3, transposed: true, padding: 15}
#~ error: cuts away all of its output
      - - {type: convolution, num_output: 4, filter_shape: 3, transposed: true, output_padding: 1}
#~ error: needs an `output_padding` below its `stride`
      - - {type: convolution, num_output: 4, filter_shape: 3, output_padding: 1}
#~ error: `output_padding` applies only with `transposed: true`
      - - {type: upsample, scale_factor: 2}
#~ error: scale_factor
      - [flatten, upsample]
#~ error: upsample
  - linear
