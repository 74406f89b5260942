# A convolutional autoencoder, which squeezes each digit into 32 numbers and draws it again.
# `predict` gives each picture's `error`, which is large for one unlike those that it learned from.
name: autoencoder
data: {source: mnist, target: input}
layers:
  - &halve {type: convolution, num_output: 32, filter_shape: 4, stride: 2, padding: 1}
  - relu
  - {<<: *halve, num_output: 64}
  - relu
  - {type: linear, name: code, output_size: 32}
  - {type: linear, output_size: 3136}
  - relu
  - {type: reshape, shape: [64, 7, 7]} # a quarter of the picture's height and width
  - {<<: *halve, transposed: true, num_output: 32}
  - relu
  - {<<: *halve, transposed: true, num_output: 1}
loss: mse
solver: {type: adam, learning_rate: 0.002, schedule: cosine}
train: {epochs: 5, batch_size: 128}
