data: mnist
layers:
  - {type: convolution, in_channels: 1, out_channels: 8, kernel_size: 3}
  - {type: linear, out_features: 10}
optimizer: adam
