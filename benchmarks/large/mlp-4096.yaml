# Three wide linear layers: nearly all of the time goes to products and the solver.
input: {shape: [1024]}
layers:
  - {type: linear, output_size: 4096}
  - relu
  - {type: linear, output_size: 4096}
  - relu
  - {type: linear, output_size: 4096}
  - relu
  - {type: linear, output_size: 10}
loss: cross_entropy
solver: {type: adam, learning_rate: 0.001}
train: {batch_size: 2048}
