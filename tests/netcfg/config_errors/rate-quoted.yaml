input: {shape: [4]}
layers: [{type: linear, output_size: 1}]
solver:
  learning_rate: "0.01"
#~ error: solver `learning_rate` must be a number, got `0.01`
