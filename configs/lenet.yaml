# LeNet on MNIST, with the layers of Caffe's example.
name: mnist-lenet
data: {source: mnist, split: {validation: 0}}
layers:
  - {type: convolution, name: conv1, num_output: 20, filter_shape: 5}
  - {type: pooling, name: pool1, filter_shape: 2}
  - {type: convolution, name: conv2, num_output: 50, filter_shape: 5}
  - {type: pooling, name: pool2, filter_shape: 2}
  - {type: linear, name: hidden, output_size: 500}
  - relu
  - {type: linear, name: out, output_size: 10}
loss: cross_entropy
solver: {type: sgd, learning_rate: 0.02, momentum: 0.9, weight_decay: 5e-4, schedule: cosine}
train: {epochs: 8, batch_size: 64}
