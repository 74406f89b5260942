input: {shape: [4]}
layers: [{type: linear, output_size: 1}]
solver:
  learning_rate: .nan
#~ error: solver `learning_rate` must be a finite number, got .nan
