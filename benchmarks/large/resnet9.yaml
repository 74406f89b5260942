# A residual network on 32x32 colour images, in large batches.
input: {shape: [3, 32, 32]}
layers:
  - {type: convolution, num_output: 64, filter_shape: 3, stride: 1, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: convolution, num_output: 128, filter_shape: 3, stride: 1, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: pooling, filter_shape: 2}
  - type: sequential
    residual: true
    layers:
      - {type: convolution, num_output: 128, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
      - relu
      - {type: convolution, num_output: 128, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
  - relu
  - {type: convolution, num_output: 256, filter_shape: 3, stride: 1, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: pooling, filter_shape: 2}
  - {type: convolution, num_output: 512, filter_shape: 3, stride: 1, padding: 1, bias: false}
  - batch_norm
  - relu
  - {type: pooling, filter_shape: 2}
  - type: sequential
    residual: true
    layers:
      - {type: convolution, num_output: 512, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
      - relu
      - {type: convolution, num_output: 512, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
  - relu
  - {type: pooling, global: true}
  - {type: linear, output_size: 10}
loss: cross_entropy
solver: {type: sgd, learning_rate: 0.002, momentum: 0.9}
train: {batch_size: 512}
