data: mnist
layers:
  - {type: linear, output_size: 10, stride: 2}
#~ error: linear has no key `stride`
