data: mnist
layers:
  - {type: linear, output_size: 9}
  - log_softmax
