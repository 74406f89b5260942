data: {source: mnist, splitt: {validation: 0}}
#~ error: data has no key `splitt`
layers:
  - {type: convolution, num_output: 4, filter_shape: 30}
#~ error: convolution `0` needs an input of at least 30x30, but got 28x28 from [1, 28, 28]
  - linear
