data: mnist
layers:
  - {type: linear, output_size: 9}
#~ error: the network has 9 outputs, but the data has 10 classes
  - log_softmax
