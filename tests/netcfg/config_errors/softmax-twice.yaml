data: mnist
layers:
  - linear
  - softmax
#~ warning: this `softmax` is not the last layer, so a second one follows it
  - log_softmax
