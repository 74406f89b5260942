# Nothing but large matrix products, where the peers call a tuned library.
input: {shape: [784]}
layers:
  - {type: linear, output_size: 2048}
  - relu
  - {type: linear, output_size: 1024}
  - relu
  - {type: linear, output_size: 10}
loss: cross_entropy
solver: {type: adam, learning_rate: 0.001}
train: {batch_size: 256}
