data: mnist
layers:
  - {type: linear, output_size: 10
  - relu
