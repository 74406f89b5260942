# One convolution and one hidden layer on MNIST: the layers of Juice's example.
name: mnist-conv
data: {source: mnist, split: {validation: 0}}
layers:
  - {type: convolution, name: conv, num_output: 20, filter_shape: [5]}
  - {type: pooling, name: pool, mode: max, filter_shape: [2], stride: [2], padding: [0]}
  - {type: linear, name: hidden, output_size: 500}
  - sigmoid
  - {type: linear, name: out, output_size: 10}
  - log_softmax
loss: nll
solver: {type: sgd, learning_rate: 0.01, momentum: 0.9, schedule: cosine}
train: {epochs: 4, batch_size: 10}
