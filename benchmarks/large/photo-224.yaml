# A residual network on photographs, with a 7x7 stem and strided convolutions.
input: {shape: [3, 224, 224]}
layers:
  - {type: convolution, num_output: 64, filter_shape: 7, stride: 2, padding: 3, bias: false}
  - batch_norm
  - relu
  - {type: pooling, filter_shape: 3, stride: 2, padding: 1}
  - type: sequential
    residual: true
    layers:
      - {type: convolution, num_output: 64, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
      - relu
      - {type: convolution, num_output: 64, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
  - relu
  - type: sequential
    residual: true
    layers:
      - {type: convolution, num_output: 64, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
      - relu
      - {type: convolution, num_output: 64, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
  - relu
  - {type: convolution, num_output: 128, filter_shape: 3, stride: 2, padding: 1, bias: false}
  - batch_norm
  - relu
  - type: sequential
    residual: true
    layers:
      - {type: convolution, num_output: 128, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
      - relu
      - {type: convolution, num_output: 128, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
  - relu
  - {type: convolution, num_output: 256, filter_shape: 3, stride: 2, padding: 1, bias: false}
  - batch_norm
  - relu
  - type: sequential
    residual: true
    layers:
      - {type: convolution, num_output: 256, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
      - relu
      - {type: convolution, num_output: 256, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
  - relu
  - {type: convolution, num_output: 512, filter_shape: 3, stride: 2, padding: 1, bias: false}
  - batch_norm
  - relu
  - type: sequential
    residual: true
    layers:
      - {type: convolution, num_output: 512, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
      - relu
      - {type: convolution, num_output: 512, filter_shape: 3, padding: 1, bias: false}
      - batch_norm
  - relu
  - {type: pooling, mode: average, global: true}
  - {type: linear, output_size: 10}
loss: cross_entropy
solver: {type: sgd, learning_rate: 0.002, momentum: 0.9}
train: {batch_size: 64}
