# One wide hidden layer on MNIST.
name: mnist-mlp
data: {source: mnist, split: {validation: 0}}
layers:
  - {type: linear, name: hidden, output_size: 1568}
  - sigmoid
  - {type: linear, name: out, output_size: 10}
loss: {type: cross_entropy, label_smoothing: 0.1}
solver: {type: adam, learning_rate: 0.003, schedule: cosine}
train: {epochs: 10, batch_size: 128}
