# Softmax regression on MNIST: 784 pixels straight to 10 classes.
name: mnist-linear
data: {source: mnist, split: {validation: 0}}
layers:
  - {type: linear, output_size: 10}
loss: cross_entropy
solver: {type: sgd, learning_rate: 0.01, momentum: 0.9, schedule: cosine}
train: {epochs: 10, batch_size: 64}
