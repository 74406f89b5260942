input: {shape: [4]}
layers: [{type: linear, output_size: 1}]
solver:
  learning_rate:
#~ error: solver `learning_rate` has no value
