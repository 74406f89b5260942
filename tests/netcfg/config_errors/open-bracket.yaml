data: mnist
layers:
  - {type: linear, output_size: 10
#~ error: this `{` is not closed, or a comma is missing inside it
  - relu
