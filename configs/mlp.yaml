# One wide hidden layer on MNIST.
name: mnist-mlp
data: {source: mnist, split: {validation: 0}}
layers:
  - {type: linear, name: hidden, output_size: 1568}
  - sigmoid
  - {type: linear, name: out, output_size: 10}
loss: cross_entropy
solver: {type: adam, learning_rate: 0.002, schedule: cosine}
train: {epochs: 8, batch_size: 128}
