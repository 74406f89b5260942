input: {shape: [4]}
layers: [{type: linear, output_size: 1}]
solver:
  learning_rate: -0.1
#~ error: solver `learning_rate` must be at least 0, got -0.1
