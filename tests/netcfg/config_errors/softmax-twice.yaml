data: mnist
layers:
  - linear
  - softmax
  - log_softmax
