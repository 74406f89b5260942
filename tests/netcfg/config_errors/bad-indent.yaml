data: mnist
layers:
  - type: linear
   output_size: 10
#~ error: this does not line up with the list above it
