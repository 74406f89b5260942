input: {shape: [4]}
layers: [{type: linear, output_size: 1}]
solver:
  learning_rate: -0.1
