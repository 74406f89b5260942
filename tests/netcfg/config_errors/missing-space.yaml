data: mnist
layers:
  - {type: linear, output_size:10}
#~ error: linear has no key `output_size:10`
  - type:relu
#~ error: unknown layer type `type:relu`
