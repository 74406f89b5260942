data: mnist
layers:
  - {type: convolution, in_channels: 1, out_channels: 8, kernel_size: 3}
#~ error: convolution has no key `in_channels`
#~ error: convolution has no key `out_channels`
#~ error: convolution has no key `kernel_size`
  - {type: linear, out_features: 10}
#~ error: linear has no key `out_features`
optimizer: adam
#~ error: a config has no key `optimizer`
