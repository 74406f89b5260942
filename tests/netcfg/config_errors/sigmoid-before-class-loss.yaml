data: mnist
layers:
  - linear
  - sigmoid
