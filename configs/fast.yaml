# 99% on MNIST in one epoch, after Tuomas Oikarinen's train_mnist_fast.
name: mnist-fast
data: {source: mnist, split: {validation: 0}}
layers:
  - {type: convolution, name: conv1, num_output: 24, filter_shape: 5}
  - {type: pooling, name: pool1, filter_shape: 2}
  - relu
  - {type: convolution, name: conv2, num_output: 32, filter_shape: 3}
  - {type: pooling, name: pool2, filter_shape: 2}
  - relu
  - {type: linear, name: hidden, output_size: 256}
  - relu
  - {type: linear, name: out, output_size: 10}
loss: {type: cross_entropy, label_smoothing: 0.1}
solver: {type: adam, learning_rate: 0.01, betas: [0.7, 0.9], schedule: one_cycle}
train: {epochs: 1, batch_size: 256}
