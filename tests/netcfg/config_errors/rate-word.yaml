input: {shape: [4]}
layers: [{type: linear, output_size: 1}]
solver:
  learning_rate: fast
#~ error: solver `learning_rate` must be a number, got `fast`
