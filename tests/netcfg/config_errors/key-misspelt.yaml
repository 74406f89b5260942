data: mnist
layers:
  - type: convolution
    num_output: 8
    kernal_size: 3
#~ error: convolution has no key `kernal_size`
  - type: linear
